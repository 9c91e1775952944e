"""A server's one background loop: it leases the jobs that are due, and runs each as a task of its own."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from nearcase.domain.errors import Unavailable
from nearcase.runtime.context import Context
from nearcase.runtime.jobs import JobKind, Wakeup, queries
from nearcase.runtime.jobs.queries import Job
from nearcase.runtime.process import Runtime
from nearcase.runtime.unit_of_work import commit

# Takes the context of the job's site, and its subject. Gives the time of its next run, if it needs one.
Handler = Callable[[Context, str], Awaitable[datetime | None]]
# A killed server's jobs wait for this long.
LEASE = timedelta(seconds=10)
_POLL_SECONDS = 0.5
# Of each kind, so that none can crowd out another.
_MOST_AT_ONCE = 32
_LONGEST_BACKOFF_SECONDS = 600

log = logging.getLogger(__name__)


class JobRunner:
    def __init__(self, runtime: Runtime, handlers: Mapping[JobKind, Handler]) -> None:
        self._runtime = runtime
        self._handlers: Mapping[str, Handler] = {kind.value: handler for kind, handler in handlers.items()}
        self._server = secrets.token_hex(8)
        self._running: set[Job] = set()
        self._last_heartbeat = time.monotonic()

    async def run(self) -> None:
        """Runs until it is cancelled. Jobs that are cut short then wait for their leases to end."""
        wakeup = self._runtime[Wakeup]
        async with asyncio.TaskGroup() as tasks:
            while True:
                wakeup.clear()
                with _logged("The queue of jobs could not be read."):
                    await self._heartbeat()
                    for job in await self._claim():
                        self._running.add(job)
                        tasks.create_task(self._run_job(job))
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await wakeup.wait()

    async def _heartbeat(self) -> None:
        if self._running and time.monotonic() - self._last_heartbeat > LEASE.total_seconds() / 4:
            self._last_heartbeat = time.monotonic()
            await commit(
                Context.of_server(self._runtime), queries.heartbeat, [*self._running], self._server, LEASE
            )

    async def _claim(self) -> list[Job]:
        # After an outage, a job's lease may have ended while it still runs here.
        running = {(job.kind, job.site, job.subject) for job in self._running}
        counts, wanted = Counter(job.kind for job in self._running), []
        for job in await self._runtime.read(queries.claimable, datetime.now(UTC)):
            if counts[job.kind] < _MOST_AT_ONCE and (job.kind, job.site, job.subject) not in running:
                counts[job.kind] += 1
                wanted.append(job)
        if not wanted:
            return []
        return await commit(Context.of_server(self._runtime), queries.claim, wanted, self._server, LEASE)

    async def _run_job(self, job: Job) -> None:
        failures = job.failures + 1
        backoff = timedelta(seconds=min(2**job.failures, _LONGEST_BACKOFF_SECONDS))
        next_run = None
        with _logged(f"A job failed, and will be tried again: {job.kind}."):
            await self._runtime.refresh()
            context = Context.of_server(self._runtime, job.site or None)
            next_run, failures = await self._handlers[job.kind](context, job.subject), 0
        if failures:
            next_run = datetime.now(UTC) + backoff
        with _logged("The end of a job could not be stored, so it will run again."):
            await commit(
                Context.of_server(self._runtime), queries.finish, job, self._server, next_run, failures
            )
        self._running.remove(job)
        self._runtime[Wakeup].set()


@contextmanager
def _logged(message: str) -> Iterator[None]:
    """Ends the block at any failure, and logs it. An outage has been logged where it was met."""
    try:
        with suppress(Unavailable):
            yield
    except Exception:
        log.exception(message)
