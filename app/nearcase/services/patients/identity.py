"""Merging and erasing patients, and the audit trail of everything done to them."""

from contextlib import suppress
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.errors import NotFound, Unavailable
from nearcase.services.paging import Page, page_of, position_in
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.queries import audit, patients
from nearcase.store.queries.audit import Action, AuditEntry


@use_case(Role.STEWARD)
async def erase(context: Context, patient_id: str) -> Prepared[None]:
    write = partial(
        patients.erase, site=context.site.name, patient_ids=await _check_known(context, patient_id)
    )

    async def drop_copies() -> None:
        # The erasure stands even if the database goes away at this moment.
        with suppress(Unavailable):
            await context.runtime.refresh()
            await context.run_short(lambda: patients.flush_journal(context.runtime.database))

    return Prepared(None, context.audit(Action.ERASE), write, advances=True, after_commit=drop_copies)


@use_case(Role.STEWARD)
async def audit_trail(
    context: Context, patient_id: str | None, cursor: str | None, size: int
) -> Prepared[Page[AuditEntry]]:
    site, before = context.site, position_in(cursor) if cursor else None
    identifiers = None if patient_id is None else site.identifiers_of(context.patient(patient_id))
    found = await context.read(audit.page, site.name, identifiers, before, size + 1)
    # Only a patient who is in the trail is named, or asking after an erased one would write them back.
    named = identifiers[0] if identifiers and found else None
    return Prepared(
        page_of(found, size, lambda entry: entry.id), context.audit(Action.READ_AUDIT, None, named)
    )


async def _check_known(context: Context, patient_id: str) -> list[str]:
    identifiers = context.site.identifiers_of(context.patient(patient_id))
    if not await context.read(patients.is_known, context.site.name, identifiers):
        raise NotFound("This site holds nothing about this patient. Identifiers must match exactly.")
    return identifiers
