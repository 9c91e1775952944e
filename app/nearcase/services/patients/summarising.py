"""Keeping each patient's row of the worklist up to date, in the background and before each look."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from nearcase.domain.errors import Unavailable
from nearcase.domain.scores.trend import Course
from nearcase.services.patients.histories import MOST_COMPARED, History, histories_of
from nearcase.services.runtime.process import Runtime
from nearcase.store.engine.database import Connection, Outdated
from nearcase.store.queries.configuration.snapshot import Snapshot
from nearcase.store.queries.ranking import summaries
from nearcase.store.queries.ranking.summaries import Backlog, Behind, Summary
from nearcase.store.queries.scoring import visits
from nearcase.store.queries.scoring.records import Records
from nearcase.store.tables import Scope

# A look waits for a backlog of up to this many changes, in so many rounds at most.
_CHANGES_AWAITED = 4000
_ROUNDS_AWAITED = 20
# A round rewrites many of the worklist's pages whatever its size, so a large one each second is cheapest.
_CYCLE_SECONDS = 1.0
_LEAST_PAUSE_SECONDS = 0.2
# A queue that another server is working off is left to it, until its oldest change has waited this long.
_OVERDUE_SECONDS = 1.5
# A server is saturated when its event loop is this busy, and so many scores wait for each prediction.
_SATURATED_SHARE = 0.6
_SATURATED_BATCH = 5
# It then takes only the urgent changes, until another has waited this long.
_MOST_SECONDS_PUT_OFF = 30
_Choice = Callable[[Connection, Scope, int], Backlog]

log = logging.getLogger(__name__)


async def catch_up(runtime: Runtime, scope: Scope) -> bool:
    """Whether every row is now up to date. Of a long backlog, only the urgent rows are."""
    behind = await runtime.read(summaries.backlog_size, scope, _CHANGES_AWAITED + 1)
    if behind > _CHANGES_AWAITED:
        await _one_round(runtime, scope, summaries.urgent_backlog)
        return False
    for _ in range(_ROUNDS_AWAITED if behind else 0):
        done = await _one_round(runtime, scope, summaries.backlog)
        if done and not done.has_more:
            return True
    return not behind


async def keep_summarising(runtime: Runtime) -> None:
    """Works off every site's backlog, for the life of a server."""
    is_saturated = False
    while True:
        ends = time.monotonic() + _CYCLE_SECONDS
        try:
            with suppress(Unavailable):
                await _work_until(runtime, ends, is_saturated)
        except Exception:
            log.exception("The worklist could not be brought up to date.")
        await asyncio.sleep(ends - time.monotonic() - _LEAST_PAUSE_SECONDS)
        is_saturated = await _pause(runtime, _LEAST_PAUSE_SECONDS)


async def _pause(runtime: Runtime, seconds: float) -> bool:
    """Whether scores alone saturated the server meanwhile."""
    batcher = runtime.batcher
    scored, batches, busy = batcher.scored, batcher.batches, time.thread_time()
    await asyncio.sleep(seconds)
    is_busy = time.thread_time() - busy > _SATURATED_SHARE * seconds
    return is_busy and batcher.scored - scored > _SATURATED_BATCH * (batcher.batches - batches)


async def _work_until(runtime: Runtime, ends: float, is_saturated: bool) -> None:
    """Gives each site that is behind a round, and more in turn while there is time."""
    found, now = await runtime.read_in(runtime.worklists, summaries.scopes_behind, None), datetime.now(UTC)
    runtime.worklist_backlog = sum(behind.queued for behind in found)
    runtime.worklist_lag_seconds = max((behind.seconds_at(now) for behind in found), default=0)
    await runtime.refresh()
    turns = deque[Scope]()
    for behind in found:
        is_anothers = runtime.summary_rounds.get(behind.scope, behind.round) != behind.round
        runtime.summary_rounds[behind.scope] = behind.round
        waited = behind.seconds_at(now)
        if is_anothers and waited <= (_MOST_SECONDS_PUT_OFF if is_saturated else _OVERDUE_SECONDS):
            continue
        is_put_off = waited < _MOST_SECONDS_PUT_OFF and _must_yield(runtime, behind, is_saturated)
        if is_put_off or behind.queued > _CHANGES_AWAITED:
            await _one_round(runtime, behind.scope, summaries.urgent_backlog)
        if not is_put_off:
            turns.append(behind.scope)
    owed = len(turns)
    while turns and (owed > 0 or time.monotonic() < ends):
        scope, scored, owed = turns.popleft(), runtime.batcher.scored, owed - 1
        done = await _one_round(runtime, scope, summaries.backlog)
        # A rebuilding moves no new patient, so it can yield to scores.
        if done and (done.has_more_queued or (done.has_more and runtime.batcher.scored == scored)):
            turns.append(scope)


def _must_yield(runtime: Runtime, behind: Behind, is_saturated: bool) -> bool:
    """Whether the queue gives way to a flood of scores, or to the next of its own site's batches."""
    if is_saturated:
        return behind.queued > summaries.MOST_URGENT
    return behind.queued > _CHANGES_AWAITED and runtime.tables.waiting[behind.scope.site] > 0


async def _one_round(runtime: Runtime, scope: Scope, choose: _Choice) -> Backlog | None:
    """The part of the backlog that was worked off. None if the site changed, or another server came first."""
    async with runtime.summary_turns[scope]:
        snapshot = runtime.snapshot
        active = await runtime.models.get(snapshot, scope)

        def work_out() -> tuple[Backlog, dict[str, Summary]]:
            with runtime.database.reading() as connection:
                backlog = choose(connection, scope, MOST_COMPARED)
                received = visits.of_patients(connection, scope, backlog.counted, MOST_COMPARED)
            histories = histories_of(active, runtime.library, received)
            return backlog, {history.patient_id: _summary(history) for history in histories}

        backlog, fresh = await runtime.worklists.run(work_out, scope.site)
        if backlog.is_empty:
            return backlog
        if not await _stored(runtime, snapshot, scope, backlog, fresh):
            return None
        runtime.summary_rounds[scope] = backlog.round + 1
        return backlog


async def _stored(
    runtime: Runtime, snapshot: Snapshot, scope: Scope, backlog: Backlog, fresh: dict[str, Summary]
) -> bool:
    was_first = False

    def write(connection: Connection) -> None:
        nonlocal was_first
        was_first = summaries.replace(connection, scope, backlog, fresh)

    latest = snapshot
    while _grounds(latest, scope) == _grounds(snapshot, scope):
        try:
            await runtime.writer.commit(latest.generation, Records(), write)
        except Outdated:
            latest = await runtime.refresh()
        else:
            return was_first
    return False


def _grounds(snapshot: Snapshot, scope: Scope) -> tuple[object, ...]:
    """What a summary rests on. A merge moves the worklist's round, which the write checks."""
    site = snapshot.sites[scope.site]
    return snapshot.active_versions[scope.model], site.memories[scope.model], site.erasures


def _summary(history: History) -> Summary:
    last, telling = history.readings[-1], history.telling
    shown = next((one for one in reversed(history.readings) if one.level is not None), last)
    # A record whose readable values are all old is dated back, and its warning must not be passed over.
    newest = max(reversed(history.readings), key=lambda one: one.stored.scored_at)
    then = shown.stored.prediction()
    today = then if shown.is_current else shown.rescored
    lost = history.reading_of(telling.comparison.visit).lost + shown.lost if telling else shown.lost
    return Summary(
        shown.stored.id,
        shown.stored.observed_at,
        today.probability if today else None,
        today.figures().get("value") if today else None,
        telling.course if telling else Course.INSUFFICIENT_DATA,
        telling.change if telling else None,
        today is not None and today.is_unfamiliar,
        last.reason,
        alert_probability=history.alert_probability,
        interval=today.interval if today else None,
        lost=tuple(dict.fromkeys(lost)),
        unused_result=then.has_unused_result
        or any(one.stored.prediction().has_unused_result for one in (last, newest) if one is not shown),
    )
