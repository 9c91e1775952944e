"""Keeps each patient's worklist row up to date, away from the path of a score."""

import asyncio
import logging
import time
from contextlib import suppress

from nearcase.domain.errors import Unavailable
from nearcase.domain.trend import Trend
from nearcase.services.rescoring import trends_of
from nearcase.services.runtime import Runtime
from nearcase.store import scores, summaries
from nearcase.store.generation import Outdated
from nearcase.store.records import Records
from nearcase.store.scope import Scope
from nearcase.store.summaries import Backlog, Summary
from nearcase.store.writer import Commit

PATIENTS_A_ROUND = 200
# Only the latest visit that can be scored, and its baseline, make a summary.
_RECENT_VISITS = 10
_IDLE_SECONDS = 1.0
# While requests are waiting, a round is followed by a pause this many times as long.
_PAUSE_UNDER_LOAD = 19

log = logging.getLogger(__name__)


async def summarise_some(runtime: Runtime, scope: Scope) -> None:
    """Does one round of the scope's backlog. If the site changes meanwhile, the backlog stays as it was."""
    snapshot = runtime.snapshot
    served = await runtime.models.get(snapshot, scope)

    def work_out() -> tuple[Backlog, dict[str, Summary]]:
        with runtime.database.reading() as connection:
            backlog = summaries.backlog(connection, scope, PATIENTS_A_ROUND)
            visits = scores.visits(connection, scope, backlog.tokens, _RECENT_VISITS)
        trends = trends_of(served, runtime.library, visits)
        return backlog, {patient: _summary(trend) for patient, trend in trends.items() if trend.points}

    backlog, fresh = await runtime.briefly(work_out)
    try:
        await runtime.writer.commit(
            Commit(
                snapshot.generation,
                Records(audit=()),
                lambda writing: summaries.replace(writing, scope, backlog, fresh),
            )
        )
    except Outdated:
        await runtime.refresh()


async def keep_summarising(runtime: Runtime) -> None:
    """Runs for the life of a server."""
    while True:
        await asyncio.sleep(_IDLE_SECONDS)
        try:
            with suppress(Unavailable):
                await _clear_backlogs(runtime)
        except Exception:
            log.exception("The worklist could not be brought up to date.")


async def _clear_backlogs(runtime: Runtime) -> None:
    while behind := await runtime.read(summaries.scopes_behind):
        await runtime.refresh()
        for scope in behind:
            started = time.monotonic()
            await summarise_some(runtime, scope)
            if runtime.requests.waiting.total():
                await asyncio.sleep(max(_IDLE_SECONDS, _PAUSE_UNDER_LOAD * (time.monotonic() - started)))
    await runtime.refresh()


def _summary(trend: Trend) -> Summary:
    last = trend.points[-1]
    shown = next((point for point in reversed(trend.points) if point.reason is None), last)
    return Summary(
        shown.score_id,
        shown.observed_at,
        shown.probability,
        shown.value,
        trend.direction,
        trend.change,
        shown.unfamiliar,
        last.reason,
    )
