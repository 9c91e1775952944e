"""What one server process holds: its writer, its threads, and its cache of the database."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from nearcase.domain.errors import Unavailable
from nearcase.services.models.library import Library
from nearcase.services.runtime.batcher import Batcher
from nearcase.services.runtime.concurrency import ConcurrencyLimit
from nearcase.services.runtime.model_cache import ModelCache
from nearcase.settings import Settings
from nearcase.store.engine import generation
from nearcase.store.engine.database import Connection, Database
from nearcase.store.engine.generation import Outdated
from nearcase.store.engine.writer import Commit, Writer
from nearcase.store.queries import snapshot
from nearcase.store.queries.records import Records
from nearcase.store.queries.snapshot import Snapshot

T = TypeVar("T")
_UNREADY_SECONDS = 2


class Runtime:
    """Made, used and closed on the event loop's thread."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = settings.limits
        self.database = Database(settings.database)
        with self.database.reading() as connection:
            self.snapshot = snapshot.load(connection)
        self.writer = Writer(self.database)
        self.batcher = Batcher()
        self.library = Library(self.database)
        self.requests = ConcurrencyLimit("requests", settings.max_waiting_requests)
        self.tables = ConcurrencyLimit("large requests", settings.max_waiting_tables)
        self.memory_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._short_threads = ThreadPoolExecutor(4, "short")
        self._long_threads = ThreadPoolExecutor(4, "long")
        self._long_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.models = ModelCache(self.library, settings, self._long_threads)
        self._refreshing = asyncio.Lock()
        self._next_refresh: asyncio.Task[Snapshot] | None = None

    async def run_short(self, work: Callable[[], T]) -> T:
        """Runs work that blocks for moments, off the event loop."""
        return await asyncio.get_running_loop().run_in_executor(self._short_threads, work)

    async def run_long(self, site: str, work: Callable[[], T]) -> T:
        """Runs work that may take seconds. A site has one thread for it at a time."""
        async with self._long_turns[site]:
            return await asyncio.get_running_loop().run_in_executor(self._long_threads, work)

    async def read(self, query: Callable[[Connection], T]) -> T:
        def run() -> T:
            with self.database.reading() as connection:
                return query(connection)

        return await self.run_short(run)

    async def refresh(self) -> Snapshot:
        """The database as it is now. Callers that ask together share one look, begun after they asked."""
        if self._next_refresh is None:
            self._next_refresh = asyncio.create_task(self._refresh())
        return await asyncio.shield(self._next_refresh)

    async def _refresh(self) -> Snapshot:
        async with self._refreshing:
            self._next_refresh = None
            known = self.snapshot
            self.snapshot = await self.read(
                lambda connection: (
                    known if generation.read(connection) == known.generation else snapshot.load(connection)
                )
            )
            if self.snapshot is not known:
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
        await runtime.writer.commit(Commit(current.generation, Records(), generation.touch))
