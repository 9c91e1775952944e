"""Keeps each patient's worklist row up to date, away from the path of a score."""

import asyncio
import logging
from collections import deque
from contextlib import suppress

from nearcase.domain.errors import Unavailable
from nearcase.domain.scores.trend import Trend
from nearcase.services.patients.trends import trends_of
from nearcase.services.runtime.process import Runtime
from nearcase.store.engine.generation import Outdated
from nearcase.store.engine.writer import Commit
from nearcase.store.queries import scores, summaries
from nearcase.store.queries.records import Records
from nearcase.store.queries.summaries import Backlog, Summary
from nearcase.store.scope import Scope

ENTRIES_A_ROUND = 200
# Only the latest visit that can be scored, and its baseline, make a summary.
_RECENT_VISITS = 10
_RUSH_A_SECOND = 400
_LOOK_SECONDS = 0.5
_MOST_LOOKS = 20

log = logging.getLogger(__name__)


async def summarise_some(runtime: Runtime, scope: Scope) -> bool:
    """Does one round of the backlog, unless the site changes meanwhile. Says whether there may be more."""
    snapshot = runtime.snapshot
    active = await runtime.models.get(snapshot, scope)

    def work_out() -> tuple[Backlog, dict[str, Summary]]:
        with runtime.database.reading() as connection:
            backlog = summaries.backlog(connection, scope, ENTRIES_A_ROUND)
            visits = scores.visits(connection, scope, backlog.patient_ids, _RECENT_VISITS)
        trends = trends_of(active, runtime.library, visits)
        return backlog, {patient: _summary(trend) for patient, trend in trends.items() if trend.points}

    backlog, fresh = await runtime.run_short(work_out)
    try:
        await runtime.writer.commit(
            Commit(
                snapshot.generation,
                Records(),
                lambda writing: summaries.replace(writing, scope, backlog, fresh),
            )
        )
    except Outdated:
        await runtime.refresh()
    return len(backlog.entries) == ENTRIES_A_ROUND


async def keep_summarising(runtime: Runtime) -> None:
    """Runs for the life of a server."""
    while True:
        await _lull(runtime)
        try:
            with suppress(Unavailable):
                await _clear_backlogs(runtime)
        except Exception:
            log.exception("The worklist could not be brought up to date.")


async def _clear_backlogs(runtime: Runtime) -> None:
    behind = deque(await runtime.read(summaries.scopes_behind))
    await runtime.refresh()
    while behind:
        scope, scored = behind.popleft(), runtime.batcher.scored
        if await summarise_some(runtime, scope):
            behind.append(scope)
        if runtime.batcher.scored > scored or runtime.tables.waiting.total():
            await _lull(runtime)


async def _lull(runtime: Runtime) -> None:
    """Gives way to a rush of scores or a large request, but never so long that the worklist stands still."""
    for _ in range(_MOST_LOOKS):
        scored = runtime.batcher.scored
        await asyncio.sleep(_LOOK_SECONDS)
        if (
            runtime.batcher.scored - scored < _RUSH_A_SECOND * _LOOK_SECONDS
            and not runtime.tables.waiting.total()
        ):
            return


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
