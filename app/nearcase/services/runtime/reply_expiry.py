"""Ending the life of the replies that make a retry safe."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from nearcase.domain.errors import Unavailable
from nearcase.services.runtime.process import Runtime
from nearcase.store.engine.database import Outdated
from nearcase.store.queries.scoring import expiry
from nearcase.store.queries.scoring.records import Records

_LOOK_SECONDS = 60

log = logging.getLogger(__name__)


async def keep_expiring_replies(runtime: Runtime) -> None:
    """Runs for a server's life."""
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        try:
            with suppress(Unavailable):
                await expire_replies(runtime, datetime.now(UTC))
        except Exception:
            log.exception("Expired replies could not be deleted.")


async def expire_replies(runtime: Runtime, now: datetime) -> None:
    time = now - timedelta(hours=runtime.settings.reply_hours)
    while await runtime.read(expiry.has_replies_before, time):
        write = partial(expiry.delete_replies_before, time=time)
        with suppress(Outdated):
            await runtime.writer.commit((await runtime.refresh()).generation, Records(), write)
