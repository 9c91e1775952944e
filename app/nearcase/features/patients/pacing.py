"""When a server works off the worklists' queues, and when it leaves them to scores or to another server."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from nearcase.domain.errors import Unavailable
from nearcase.features.memory.batcher import Batcher
from nearcase.features.patients.queries import summaries
from nearcase.features.patients.queries.summaries import Behind
from nearcase.features.patients.summarising import CHANGES_AWAITED, Rounds, one_round
from nearcase.runtime.database.schema import Scope
from nearcase.runtime.process import Runtime

# A round rewrites many of the worklist's pages whatever its size, so a large one each second is cheapest.
_CYCLE_SECONDS = 1.0
_LEAST_PAUSE_SECONDS = 0.2
# A server is saturated when its event loop is this busy, and so many scores wait for each prediction.
_SATURATED_SHARE = 0.6
_SATURATED_BATCH = 5
# It then takes only the urgent changes, until another has waited this long.
_MOST_SECONDS_PUT_OFF = 30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Queue:
    """A site's queue as one server finds it."""

    length: int
    # For how many seconds its oldest change has waited, and whether that was its oldest a cycle ago too.
    waited: float
    is_stuck: bool
    # Whether another server ended its last round.
    is_anothers: bool
    # Whether its site is sending batches to this server.
    awaits_batches: bool

    def is_left_to_another(self, is_saturated: bool) -> bool:
        """Of two rounds at once only one is stored, so a server that joins in wastes its work."""
        if self.is_anothers and self.is_stuck:
            return is_saturated and self.waited < _MOST_SECONDS_PUT_OFF
        return self.is_anothers

    def is_put_off(self, is_saturated: bool) -> bool:
        """Whether all but its urgent part gives way to a flood of scores, or to its site's next batch."""
        if self.waited >= _MOST_SECONDS_PUT_OFF:
            return False
        if is_saturated:
            return self.length > summaries.MOST_URGENT
        return self.length > CHANGES_AWAITED and self.awaits_batches


async def keep_summarising(runtime: Runtime) -> None:
    """Works off every site's backlog, for the life of a server."""
    is_saturated, found = False, dict[Scope, Behind]()
    while True:
        ends = time.monotonic() + _CYCLE_SECONDS
        try:
            with suppress(Unavailable):
                earlier, found = found, await _find_behind(runtime)
                queues = {scope: _queue(runtime, one, earlier.get(scope)) for scope, one in found.items()}
                runtime[Rounds].last.update({scope: one.round for scope, one in found.items()})
                await _work_until(runtime, ends, queues, is_saturated)
        except Exception:
            log.exception("The worklist could not be brought up to date.")
        await asyncio.sleep(ends - time.monotonic() - _LEAST_PAUSE_SECONDS)
        is_saturated = await _pause(runtime, _LEAST_PAUSE_SECONDS)


async def _find_behind(runtime: Runtime) -> dict[Scope, Behind]:
    found = await runtime.worklists.run(partial(runtime.database.read, summaries.scopes_behind), None)
    await runtime.refresh()
    return {behind.scope: behind for behind in found}


def _queue(runtime: Runtime, behind: Behind, earlier: Behind | None) -> Queue:
    return Queue(
        behind.queued,
        behind.seconds_at(datetime.now(UTC)),
        is_stuck=bool(earlier and earlier.oldest and earlier.oldest == behind.oldest),
        is_anothers=runtime[Rounds].last.get(behind.scope, behind.round) != behind.round,
        awaits_batches=runtime.tables.waiting[behind.scope.site] > 0,
    )


async def _work_until(
    runtime: Runtime, ends: float, queues: Mapping[Scope, Queue], is_saturated: bool
) -> None:
    ours = {scope: queue for scope, queue in queues.items() if not queue.is_left_to_another(is_saturated)}
    whole = [scope for scope, queue in ours.items() if not queue.is_put_off(is_saturated)]
    urgent = [scope for scope, queue in ours.items() if scope not in whole or queue.length > CHANGES_AWAITED]
    await _take_turns(runtime, ends, urgent, is_urgent=True)
    await _take_turns(runtime, ends, whole, is_urgent=False)


async def _take_turns(runtime: Runtime, ends: float, scopes: Sequence[Scope], *, is_urgent: bool) -> None:
    """Gives each site a round, and more in turn while there is time."""
    turns, owed = deque(scopes), len(scopes)
    while turns and (owed > 0 or time.monotonic() < ends):
        scope, scored, owed = turns.popleft(), runtime[Batcher].scored, owed - 1
        done = await one_round(runtime, scope, is_urgent=is_urgent)
        # A rebuilding moves no new patient, so it can yield to scores.
        may_rebuild = not is_urgent and runtime[Batcher].scored == scored
        if done and (done.has_more_queued or (done.has_more and may_rebuild)):
            turns.append(scope)


async def _pause(runtime: Runtime, seconds: float) -> bool:
    """Whether scores alone saturated the server meanwhile."""
    batcher = runtime[Batcher]
    scored, batches, busy = batcher.scored, batcher.batches, time.thread_time()
    await asyncio.sleep(seconds)
    is_busy = time.thread_time() - busy > _SATURATED_SHARE * seconds
    return is_busy and batcher.scored - scored > _SATURATED_BATCH * (batcher.batches - batches)
