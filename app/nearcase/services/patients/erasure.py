"""Erasing a patient, and seeing it through where a reader holds SQLite's files."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.errors import Conflict, NotFound, Unavailable
from nearcase.services.patients.merging import UNKNOWN
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.process import Runtime
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.engine.journal import flush_erasures
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.identity import patients

_ATTEMPTS = 10
_PAUSE_SECONDS = 0.15
_LOOK_SECONDS = 1

log = logging.getLogger(__name__)


async def erase(context: Context, patient_id: str) -> bool:
    """Whether the patient has left the database's files too. If not, `keep_flushing` sees to it."""
    await _delete(context, patient_id)
    # The erasure stands even if the database goes away at this moment.
    with suppress(Unavailable):
        await context.runtime.refresh()
    return await _is_flushed(context)


@use_case(Role.STEWARD)
async def _delete(context: Context, patient_id: str) -> Prepared[None]:
    site, identifiers = context.site.name, context.site.identifiers_of(context.patient(patient_id))
    if await context.read(patients.is_known, site, identifiers, staged=True):
        write = partial(patients.erase, site=site, patient_ids=identifiers)
        return Prepared(None, context.audit(Action.ERASE), write, advances=True)
    if await _is_flushed(context):
        raise NotFound(UNKNOWN)
    raise Conflict(
        "No record names this patient, but this site's last erasure has yet to leave the database's files. "
        "Ask again once the backup or long read has ended."
    )


async def _is_flushed(context: Context) -> bool:
    with suppress(Unavailable):
        for _ in range(_ATTEMPTS):
            if context.site.name not in await context.run_short(
                partial(flush_erasures, context.runtime.database)
            ):
                return True
            await asyncio.sleep(_PAUSE_SECONDS)
    return False


async def keep_flushing(runtime: Runtime) -> None:
    """Finishes the erasures that a reader held up, here or before a restart. Runs for a server's life."""
    while runtime.database.is_sqlite:
        try:
            with suppress(Unavailable):
                await runtime.run_short(partial(flush_erasures, runtime.database))
        except Exception:
            log.exception("Erased rows could not be cleared from the database's files.")
        await asyncio.sleep(_LOOK_SECONDS)
