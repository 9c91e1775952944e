"""Bringing patients' rows of the worklist up to date, a round at a time."""

import asyncio
from collections import defaultdict
from functools import partial
from math import inf

from nearcase.domain.scores.trend import Course
from nearcase.features.memory.active_model import ModelCache
from nearcase.features.models.bundles import BundleCache
from nearcase.features.patients.histories import MOST_COMPARED, History, histories_of
from nearcase.features.patients.queries import summaries, visits
from nearcase.features.patients.queries.estimates import correct_estimates
from nearcase.features.patients.queries.summaries import Backlog, Summary
from nearcase.runtime.database.changes import Changes
from nearcase.runtime.database.connections import Connection
from nearcase.runtime.database.generation import StaleSnapshot
from nearcase.runtime.database.schema import Scope
from nearcase.runtime.process import Runtime
from nearcase.runtime.snapshot import Snapshot

# A look waits for a backlog of up to this many changes, in so many rounds at most.
CHANGES_AWAITED = 4000
_ROUNDS_AWAITED = 20


class Rounds:
    def __init__(self, _: Runtime) -> None:
        self.turns: defaultdict[Scope, asyncio.Lock] = defaultdict(asyncio.Lock)
        # The last round of each worklist that this server made or saw.
        self.last: dict[Scope, int] = {}


async def catch_up(runtime: Runtime, scope: Scope) -> bool:
    """Whether the rows now hold all that came before the call. Of a long backlog, only the urgent do."""
    behind = await runtime.read(summaries.backlog_size, scope, CHANGES_AWAITED + 1)
    if not behind:
        return True
    if behind > CHANGES_AWAITED:
        await one_round(runtime, scope, is_urgent=True)
        return False
    # Scores may keep the queue from ever being empty, and those that come later need not be waited for.
    last = await runtime.read(summaries.last_entry, scope)
    for _ in range(_ROUNDS_AWAITED):
        await one_round(runtime, scope)
        if not await runtime.read(summaries.backlog_size, scope, 1, last):
            return True
    return False


async def one_round(runtime: Runtime, scope: Scope, *, is_urgent: bool = False) -> Backlog | None:
    """The part of the backlog that was worked off. None if the site changed, or another server came first."""
    async with runtime[Rounds].turns[scope]:
        snapshot = runtime.snapshot
        active = await runtime[ModelCache].get(snapshot, scope)
        high_above = active.tiers.cutoffs.high_above if active.bundle.model.task.has_tiers else inf
        choose = partial(summaries.urgent_backlog, high_above=high_above) if is_urgent else summaries.backlog

        def work_out() -> tuple[Backlog, dict[str, Summary]]:
            correct_estimates(runtime.database, scope)
            with runtime.database.reading() as connection:
                backlog = choose(connection, scope, MOST_COMPARED)
                received = visits.of_patients(connection, scope, backlog.counted, MOST_COMPARED)
            histories = histories_of(active, runtime[BundleCache], received)
            return backlog, {history.patient_id: _summary(history) for history in histories}

        backlog, fresh = await runtime.worklists.run(work_out, scope.site)
        if backlog.is_empty:
            return backlog
        if not await _stored(runtime, snapshot, scope, backlog, fresh):
            return None
        runtime[Rounds].last[scope] = backlog.round + 1
        return backlog


async def _stored(
    runtime: Runtime, snapshot: Snapshot, scope: Scope, backlog: Backlog, fresh: dict[str, Summary]
) -> bool:
    was_first = False

    def write(connection: Connection) -> None:
        nonlocal was_first
        was_first = summaries.replace(connection, scope, backlog, fresh)

    latest = snapshot
    while _identity(latest, scope) == _identity(snapshot, scope):
        try:
            await runtime.writer.commit(Changes(latest.generation, writes=[write]))
        except StaleSnapshot:
            latest = await runtime.refresh()
        else:
            return was_first
    return False


def _identity(snapshot: Snapshot, scope: Scope) -> tuple[object, ...]:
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
