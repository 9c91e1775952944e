"""What a request leaves behind. Those of many requests are stored by the same few statements."""

from collections.abc import Sequence
from dataclasses import dataclass

from nearcase.store import audit, replies, scores, summaries
from nearcase.store.bulk import Rows
from nearcase.store.database import Connection
from nearcase.store.replies import KeptReply


@dataclass(frozen=True, slots=True)
class Records:
    audit: Rows
    scores: Rows = ()
    reply: KeptReply | None = None


def store(connection: Connection, many: Sequence[Records]) -> None:
    if kept := [records.reply for records in many if records.reply]:
        replies.add(connection, kept)
    score_rows = [row for records in many for row in records.scores]
    scores.INSERT.run(connection, score_rows)
    audit.INSERT.run(connection, [row for records in many for row in records.audit])
    # A score's id serves as the token. Two servers that lock patients in one order cannot deadlock.
    queued = {row[1:4]: row[0] for row in score_rows if row[3] is not None}
    summaries.QUEUE.run(connection, [(*patient, queued[patient]) for patient in sorted(queued)])
