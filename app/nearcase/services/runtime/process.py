"""What one server process holds: its writer, its threads, and its cache of the database."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Concatenate, ParamSpec, TypeVar

from nearcase.domain.errors import Unavailable
from nearcase.services.models.library import Library
from nearcase.services.runtime.lanes import Lane
from nearcase.services.runtime.model_cache import ModelCache
from nearcase.services.runtime.standing_scores import StandingScores
from nearcase.services.runtime.waiting import Batcher, ConcurrencyLimit
from nearcase.settings import Settings
from nearcase.store.engine.database import (
    PATIENCE_SECONDS,
    Connection,
    Database,
    Outdated,
    read_generation,
    touch,
)
from nearcase.store.engine.watchdog import Watchdog
from nearcase.store.engine.writer import Writer
from nearcase.store.queries.configuration import snapshot
from nearcase.store.queries.configuration.snapshot import Snapshot
from nearcase.store.queries.scoring import scores
from nearcase.store.queries.scoring.records import Records
from nearcase.store.queries.scoring.scores import VisitKey
from nearcase.store.tables import Scope

P = ParamSpec("P")
T = TypeVar("T")
_UNREADY_SECONDS = 2


class Runtime:
    """One for each process. It is made, used and closed on the event loop's thread."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.limits = settings.limits
        self.database = Database(settings.database, connections=8)
        # Long work can hold all of those, so commits and prompt reads have connections of their own.
        self._reserved = Database(settings.database, connections=3)
        self._watchdog = Watchdog(self.database, self._reserved)
        self.snapshot = snapshot.current(self.database)
        self.writer = Writer(self._reserved)
        self.batcher = Batcher()
        self.standing_scores = StandingScores(self._standing_ids)
        self.library = Library(self.database)
        self.library.card_revisions = self.snapshot.card_revisions
        self.requests = ConcurrencyLimit("requests", settings.max_waiting_requests)
        self.tables = ConcurrencyLimit("large requests", settings.max_waiting_tables)
        self.memory_turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # By id, whether each batch that began here is still running.
        self.own_batches: dict[int, bool] = {}
        self.summary_turns: defaultdict[Scope, asyncio.Lock] = defaultdict(asyncio.Lock)
        # The last round of each worklist that this server made or saw.
        self.summary_rounds: dict[Scope, int] = {}
        # For the metrics: the patients whose worklist rows are yet to be made, and the oldest one's wait.
        self.worklist_backlog = 0
        self.worklist_lag_seconds = 0.0
        # Scores, sign-ins and health checks have the prompt lane to themselves.
        self.prompt = Lane("prompt", threads=4, share=2)
        self.short = Lane("short", threads=4, share=2)
        self.long = Lane("long", threads=3, share=1)
        self.pages = Lane("pages", threads=3, share=1)
        self.worklists = Lane("worklists", threads=2, share=1)
        self.lanes = (self.prompt, self.short, self.long, self.pages, self.worklists)
        # A score waits for its model's fit, which therefore waits for no upload.
        self._fitting_threads = ThreadPoolExecutor(4, "fitting")
        self.models = ModelCache(self.library, settings, self._fitting_threads)
        self._refreshing = asyncio.Lock()
        self._next_refresh: asyncio.Task[Snapshot] | None = None

    async def run_short(self, work: Callable[[], T]) -> T:
        """The result of the server's own work that blocks for moments, run off the event loop."""
        return await self.short.run(work, None)

    async def run_long(self, site: str, work: Callable[[], T]) -> T:
        """The result of work that may take seconds. A site has one thread for it at a time."""
        return await self.long.run(work, site)

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """The result of a query that is always quick. It waits for no long work."""
        return await self.read_in(self.prompt, lambda reading: query(reading, *arguments, **options), None)

    def read_in(
        self, lane: Lane, query: Callable[[Connection], T], site: str | None, caller: str = ""
    ) -> Awaitable[T]:
        """The query's result, from a transaction of its own off the event loop."""

        def run() -> T:
            with (self._reserved if lane is self.prompt else self.database).reading() as connection:
                return query(connection)

        return lane.run(run, site, caller)

    def _standing_ids(self, scope: Scope, visits: Collection[VisitKey]) -> Awaitable[dict[VisitKey, str]]:
        is_table = len(visits) > self.settings.max_waiting_requests
        lane = self.short if is_table else self.prompt
        return self.read_in(lane, lambda reading: scores.standing_ids(reading, scope, visits), scope.site)

    async def refresh(self) -> Snapshot:
        """The current snapshot. Callers that ask together share one read, begun after they asked."""
        if self._next_refresh is None:
            self._next_refresh = asyncio.create_task(self._refresh())
        return await asyncio.shield(self._next_refresh)

    async def _refresh(self) -> Snapshot:
        async with self._refreshing:
            self._next_refresh = None
            if await self.read_in(self.prompt, read_generation, None, "snapshot") != self.snapshot.generation:
                self.snapshot = await self.read_in(self.prompt, snapshot.load, None, "snapshot")
                self.library.card_revisions = self.snapshot.card_revisions
                self.models.forget_outdated(self.snapshot)
            return self.snapshot

    def close(self) -> None:
        self._fitting_threads.shutdown(cancel_futures=True)
        for lane in self.lanes:
            lane.close()
        self.writer.close()
        self._watchdog.close()
        self._reserved.close()
        self.database.close()


async def check_ready(runtime: Runtime) -> None:
    """Raises Unavailable unless there is a model to serve, and the database takes writes."""
    # A nearly full disk can take the small write below while it refuses scores.
    if time.monotonic() - runtime.writer.failed_at < _UNREADY_SECONDS:
        raise Unavailable("The database has just refused a write. Try again shortly.")
    current = await runtime.refresh()
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            with suppress(Outdated):
                await runtime.writer.commit(current.generation, Records(), touch)
    except TimeoutError:
        raise Unavailable(f"The database has taken no write for {PATIENCE_SECONDS} seconds.") from None
    if not current.active_versions:
        raise Unavailable(
            "This server's database holds no model. Check that NEARCASE_DATABASE or --database names the "
            "right one, or add a model with `nearcase models add`."
        )
