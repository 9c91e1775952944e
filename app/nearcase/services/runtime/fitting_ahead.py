"""A server's part in an activation: it fits the next version for its sites, while the active one serves."""

import asyncio
import logging
import secrets
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress

from nearcase.domain.errors import InvalidInput, Unavailable
from nearcase.services.runtime.process import Runtime
from nearcase.store.queries.configuration import activation

LOOK_SECONDS = 0.25

log = logging.getLogger(__name__)


async def keep_fitting_ahead(runtime: Runtime) -> None:
    """Runs for the life of a server. It has a thread of its own, so no request queues behind it."""
    server = secrets.token_hex(8)
    with ThreadPoolExecutor(1, "ahead") as thread:
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            try:
                with suppress(Unavailable):
                    await _fit_ahead(runtime, server, thread)
            except Exception:
                log.exception("The next version of a model could not be fitted ahead.")


async def _fit_ahead(runtime: Runtime, server: str, thread: Executor) -> None:
    def report(sites_left: int) -> None:
        with runtime.database.writing() as connection:
            activation.report_fitting(connection, server, sites_left)

    if not runtime.models.not_fitted_ahead(await runtime.refresh()):
        return
    loop = asyncio.get_running_loop()
    try:
        while scopes := runtime.models.not_fitted_ahead(await runtime.refresh()):
            await loop.run_in_executor(thread, report, len(scopes))
            # Rows that the version cannot take are for the activation to report.
            with suppress(InvalidInput):
                await runtime.models.fit_ahead(runtime.snapshot, scopes[0], thread)
    finally:
        # An outage here must not take the place of a cancellation, or the server would never stop.
        with suppress(Unavailable):
            await loop.run_in_executor(thread, report, 0)
