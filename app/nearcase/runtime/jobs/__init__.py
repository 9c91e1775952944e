"""Durable background work. A job is queued in its caller's own commit, and runs at least once.

A job names what is to be brought up to date, and carries no data. Queueing one that is queued already only
moves its time, and one that is queued again while it runs, runs again.
"""

import asyncio
from datetime import UTC, datetime
from enum import StrEnum

from nearcase.runtime.jobs import queries
from nearcase.runtime.process import Runtime
from nearcase.runtime.unit_of_work import UnitOfWork


class JobKind(StrEnum):
    """These names are stored. `server.py` gives each its handler."""

    EXPIRE_REPLIES = "expire_replies"
    CLOSE_BATCH = "close_batch"
    FLUSH_ERASURES = "flush_erasures"
    REFRESH_WORKLIST = "refresh_worklist"
    PRUNE_RANK_CHANGES = "prune_rank_changes"
    LAPSE_ALERTS = "lapse_alerts"
    DELIVER_WEBHOOKS = "deliver_webhooks"
    SCORE_KNOWN_PATIENTS = "score_known_patients"


class Wakeup(asyncio.Event):
    """Tells this process's runner of a new job, so that it need not wait for its next poll."""

    def __init__(self, _: Runtime) -> None:
        super().__init__()


def cancel(work: UnitOfWork, kind: JobKind, subject: str) -> None:
    """Deletes a job of the caller's site that is no longer needed."""
    work.write(queries.remove, kind, work.site.name, subject)


def enqueue(
    work: UnitOfWork, kind: JobKind, subject: str = "", *, at: datetime | None = None, site: str | None = None
) -> None:
    """Queues a job for now, or for the time `at`. It is of the caller's site, unless another is named."""
    work.insert(queries.ENQUEUE, [(kind, site or work.caller.site or "", subject, at or datetime.now(UTC))])
    if at is None:
        work.after_commit.append(work.runtime[Wakeup].set)
