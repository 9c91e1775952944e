"""What one server process holds: its writer, its threads, and its cache of the database."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar

from nearcase.domain.errors import Unavailable
from nearcase.services.models.library import Library
from nearcase.services.runtime.model_cache import ModelCache
from nearcase.services.runtime.standing_scores import StandingScores
from nearcase.services.runtime.waiting import Batcher, ConcurrencyLimit
from nearcase.settings import Settings
from nearcase.store.engine.database import (
    Connection,
    Database,
    Outdated,
    read_generation,
    touch,
)
from nearcase.store.engine.writer import Writer
from nearcase.store.queries import scores, snapshot
from nearcase.store.queries.records import Records
from nearcase.store.queries.snapshot import Snapshot

P = ParamSpec("P")
T = TypeVar("T")
_UNREADY_SECONDS = 2


class Runtime:
    """One for each process. It is made, used and closed on the event loop's thread."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = settings.limits
        self.database = Database(settings.database)
        self.snapshot = snapshot.current(self.database)
        self.writer = Writer(self.database)
        self.batcher = Batcher()
        self.standing_scores = StandingScores(
            lambda scope, visits: self.read(scores.standing_ids, scope, visits)
        )
        self.library = Library(self.database)
        self.library.card_revisions = self.snapshot.card_revisions
        self.requests = ConcurrencyLimit("requests", settings.max_waiting_requests)
        self.tables = ConcurrencyLimit("large requests", settings.max_waiting_tables)
        self.memory_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # By id, whether each batch that began here is still running.
        self.own_batches: dict[int, bool] = {}
        # For the metrics: the patients whose worklist rows are yet to be made, and the oldest one's wait.
        self.worklist_backlog = 0
        self.worklist_lag_seconds = 0.0
        self._short_threads = ThreadPoolExecutor(4, "short")
        self._long_threads = ThreadPoolExecutor(4, "long")
        self._long_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.models = ModelCache(self.library, settings, self._long_threads)
        self._refreshing = asyncio.Lock()
        self._next_refresh: asyncio.Task[Snapshot] | None = None

    async def run_short(self, work: Callable[[], T]) -> T:
        """The result of work that blocks for moments, run off the event loop."""
        return await asyncio.get_running_loop().run_in_executor(self._short_threads, work)

    async def run_long(self, site: str, work: Callable[[], T]) -> T:
        """The result of work that may take seconds. A site has one thread for it at a time."""
        async with self._long_turns[site]:
            return await asyncio.get_running_loop().run_in_executor(self._long_threads, work)

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """The query's result, from a transaction of its own off the event loop."""

        def run() -> T:
            with self.database.reading() as connection:
                return query(connection, *arguments, **options)

        return await self.run_short(run)

    async def refresh(self) -> Snapshot:
        """The current snapshot. Callers that ask together share one read, begun after they asked."""
        if self._next_refresh is None:
            self._next_refresh = asyncio.create_task(self._refresh())
        return await asyncio.shield(self._next_refresh)

    async def _refresh(self) -> Snapshot:
        async with self._refreshing:
            self._next_refresh = None
            if await self.read(read_generation) != self.snapshot.generation:
                self.snapshot = await self.read(snapshot.load)
                self.library.card_revisions = self.snapshot.card_revisions
                self.models.forget_outdated(self.snapshot)
            return self.snapshot

    def close(self) -> None:
        self._long_threads.shutdown(cancel_futures=True)
        self._short_threads.shutdown(cancel_futures=True)
        self.writer.close()
        self.database.close()


async def check_ready(runtime: Runtime) -> None:
    """Raises Unavailable unless the database takes writes."""
    # A nearly full disk can take the small write below while it refuses scores.
    if time.monotonic() - runtime.writer.failed_at < _UNREADY_SECONDS:
        raise Unavailable("The database has just refused a write. Try again shortly.")
    current = await runtime.refresh()
    with suppress(Outdated):
        await runtime.writer.commit(current.generation, Records(), touch)
