"""A server's one writing thread. Whatever is waiting shares a commit, and so one wait for the disk."""

import asyncio
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from nearcase.domain.errors import Unavailable
from nearcase.store.engine.database import (
    Connection,
    Database,
    Outdated,
    advance_generation,
    hold_generation,
)
from nearcase.store.engine.lone_commit import LoneCommits
from nearcase.store.queries.scoring import records
from nearcase.store.queries.scoring.records import Records

Work = Callable[[Connection], object]


@dataclass(slots=True)
class _Job:
    # What the work was based on. If the database has moved on, nothing is written and Outdated is raised.
    generation: int
    records: Records
    # Further writes. They get a transaction to themselves.
    work: Work | None
    # Whether the work changes what servers cache.
    advances: bool
    done: "asyncio.Future[None]"
    error: Exception | None = None

    @property
    def shares_commit(self) -> bool:
        return self.work is None and self.records.look is None

    @property
    def is_small(self) -> bool:
        """Whether it stores one score, and no more."""
        return self.shares_commit and len(self.records.scores) == len(self.records.audit) == 1


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._loop = asyncio.get_running_loop()
        self._waiting: queue.SimpleQueue[list[_Job] | None] = queue.SimpleQueue()
        self._gathered: list[_Job] = []
        self._lone = LoneCommits(database) if database.is_sqlite else None
        # How many jobs the thread has yet to finish.
        self._handed_over = 0
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()
        self.failed_at = float("-inf")

    def commit(
        self, generation: int, records: Records, work: Work | None = None, advances: bool = False
    ) -> "asyncio.Future[None]":
        """A future that resolves once the commit is durable."""
        job = _Job(generation, records, work, advances, self._loop.create_future())
        if not self._gathered:
            # Woken by the first request of a turn, the thread would commit it alone while the rest arrive.
            self._loop.call_soon(self._hand_over)
        self._gathered.append(job)
        return job.done

    def close(self) -> None:
        """Finishes what is waiting, then stops."""
        self._hand_over()
        self._waiting.put(None)
        self._thread.join()
        if self._lone:
            self._lone.close()

    def _hand_over(self) -> None:
        jobs, self._gathered = self._gathered, []
        is_lone = len(jobs) == 1 and not self._handed_over and jobs[0].is_small
        if is_lone and self._lone and self._lone.commit(jobs[0].generation, jobs[0].records):
            _resolve(jobs)
        elif jobs:
            self._handed_over += len(jobs)
            self._waiting.put(jobs)

    def _take_back(self, jobs: Sequence[_Job]) -> None:
        self._handed_over -= len(jobs)
        _resolve(jobs)

    def _run(self) -> None:
        """Whatever can share a commit goes first, and then one job that has a transaction to itself."""
        apart, is_closed = deque[_Job](), False
        while apart or not is_closed:
            taken = [] if apart else [self._waiting.get()]
            taken += [self._waiting.get() for _ in range(self._waiting.qsize())]
            is_closed |= None in taken
            jobs = [job for gathered in taken for job in gathered or ()]
            apart += [job for job in jobs if not job.shares_commit]
            groups = _by_generation(job for job in jobs if job.shares_commit)
            groups += [[apart.popleft()]] if apart else []
            outage: Unavailable | None = None
            for group in groups:
                outage = outage or self._try_writing(group)
                self._finish(group, outage)
            if outage:
                # Each would wait as long, only to fail in the same way.
                self._finish([*apart], outage)
                apart.clear()

    def _finish(self, jobs: Sequence[_Job], outage: Unavailable | None) -> None:
        for job in jobs:
            job.error = outage or job.error
        self._loop.call_soon_threadsafe(self._take_back, jobs)

    def _try_writing(self, jobs: Sequence[_Job]) -> Unavailable | None:
        try:
            self._write(jobs)
        except Unavailable as outage:
            self.failed_at = time.monotonic()
            return outage
        except Exception as error:
            if len(jobs) == 1 or isinstance(error, Outdated):
                for job in jobs:
                    job.error = error
                return None
            # One bad request must not fail the others that happened to share its commit.
            for job in jobs:
                job.error = self._try_writing([job]) or job.error
        return None

    def _write(self, jobs: Sequence[_Job]) -> None:
        first = jobs[0]
        if first.shares_commit:
            with self._database.committing_each() as connection:
                return records.commit(connection, first.generation, [job.records for job in jobs])
        with self._database.writing() as connection:
            if first.generation != (advance_generation if first.advances else hold_generation)(connection):
                raise Outdated
            if first.work:
                first.work(connection)
            return records.store(connection, first.records)


def _by_generation(jobs: Iterable[_Job]) -> list[list[_Job]]:
    groups: dict[int, list[_Job]] = {}
    for job in jobs:
        groups.setdefault(job.generation, []).append(job)
    return [*groups.values()]


def _resolve(jobs: Sequence[_Job]) -> None:
    for job in jobs:
        if job.done.cancelled():
            continue
        if job.error is None:
            job.done.set_result(None)
        else:
            job.done.set_exception(job.error)
