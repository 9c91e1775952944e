"""Which score stands for a visit. Requests that ask at once share one query, as they share one commit."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Collection
from functools import partial

from nearcase.features.receipts.queries import VisitKey, standing_ids
from nearcase.runtime.database.schema import Scope
from nearcase.runtime.process import Runtime

_Found = dict[VisitKey, str]


class StandingScores:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._turns: defaultdict[Scope, asyncio.Lock] = defaultdict(asyncio.Lock)
        # The query that has not started yet, and so sees every score that was answered before now.
        self._next: dict[Scope, tuple[set[VisitKey], asyncio.Task[_Found]]] = {}

    async def of(self, scope: Scope, visits: Collection[VisitKey]) -> _Found:
        """The id of the score of each visit that has one. A table asks alone, and so holds up nobody."""
        if len(visits) != 1:
            return await self._read(scope, visits) if visits else {}
        if scope not in self._next:
            self._next[scope] = set(), asyncio.create_task(self._look(scope))
        asked, looking = self._next[scope]
        asked.update(visits)
        found = await asyncio.shield(looking)
        return {visit: found[visit] for visit in visits if visit in found}

    def _read(self, scope: Scope, visits: Collection[VisitKey]) -> Awaitable[_Found]:
        runtime = self._runtime
        lane = runtime.short if len(visits) > runtime.settings.max_waiting_requests else runtime.prompt
        return lane.run(partial(runtime.database_for(lane).read, standing_ids, scope, visits), scope.site)

    async def _look(self, scope: Scope) -> _Found:
        async with self._turns[scope]:
            asked, _ = self._next.pop(scope)
            return await self._read(scope, asked)
