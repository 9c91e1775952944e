"""A request's audit entries, scores and kept reply. Those of many requests are stored together.

Where they are all that a commit holds, one statement checks the generation and fills every table. That is one
round trip to PostgreSQL, and on SQLite one stretch in which the interpreter is free for other requests.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, Dialect, exc, select

from nearcase.store.engine.bulk import BulkInsert, Rows
from nearcase.store.engine.database import Outdated
from nearcase.store.queries.access import audit, looks
from nearcase.store.queries.access.audit import AuditRow
from nearcase.store.queries.access.looks import Look
from nearcase.store.queries.ranking import summaries
from nearcase.store.queries.scoring import scores
from nearcase.store.queries.scoring.scores import ScoreRow
from nearcase.store.tables import as_json, replies, reply_patients

_KEEP_REPLY = BulkInsert(
    replies, ("site", "key_digest", "request_digest", "status", "media_type", "body", "created_at", "batch")
)
_LINK_REPLY = BulkInsert(reply_patients, ("site", "patient_id", "key_digest"))
_INSERTS = (_KEEP_REPLY, _LINK_REPLY, scores.INSERT, audit.INSERT, summaries.QUEUE)
_STATEMENT = "nearcase.records"


class AlreadyAnswered(Exception):
    """Another request with the same key was committed first."""


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    media_type: str
    # Text, in UTF-8.
    body: bytes


@dataclass(frozen=True, slots=True)
class KeptReply:
    """The first answer to a request that carried an idempotency key."""

    site: str
    key_digest: str
    request_digest: str
    reply: Reply
    # Erasing any of these erases the reply, and so does erasing a patient whose score this batch staged.
    patient_ids: Collection[str]
    batch: int | None = None


def kept_reply(connection: Connection, site: str, key_digest: str) -> KeptReply | None:
    """The reply kept under this key, if any. An erased one has an empty `request_digest`."""
    row = connection.execute(select(replies).filter_by(site=site, key_digest=key_digest)).one_or_none()
    if row is None:
        return None
    patients = select(reply_patients.c.patient_id).filter_by(site=site, key_digest=key_digest)
    shown = {
        *connection.scalars(patients),
        *(scores.staged_patients(connection, row.batch) if row.batch else ()),
    }
    reply = Reply(row.status, row.media_type, row.body.encode())
    return KeptReply(site, key_digest, row.request_digest, reply, sorted(shown), row.batch)


@dataclass(frozen=True, slots=True)
class Records:
    audit: Sequence[AuditRow] = ()
    scores: Sequence[ScoreRow] = ()
    reply: KeptReply | None = None
    look: Look | None = None


def store(connection: Connection, records: Records) -> None:
    """Stores the records as part of a larger transaction."""
    with _refusals_explained():
        kept, *others = _rows([records])
        # A batch's reply is megabytes, which would take long to pack into JSON and out again.
        for row in kept:
            connection.execute(replies.insert(), dict(zip(_KEEP_REPLY.columns, row, strict=True)))
        for insert, rows in zip(_INSERTS[1:], others, strict=True):
            insert.run(connection, rows)
        if records.look:
            looks.store(connection, records.look)


def commit(connection: Connection, generation: int, many: Sequence[Records]) -> None:
    """Stores them, but for any look, by one statement, on a connection that commits each.

    Stores nothing, and raises Outdated, if the generation has moved.
    """
    with _refusals_explained():
        result = connection.exec_driver_sql(statement(connection), parameters(generation, many))
        if result.returns_rows and not result.scalar():
            raise Outdated


def statement(connection: Connection) -> str:
    """The SQL of `commit`, for this connection alone."""
    if _STATEMENT not in connection.info:
        is_sqlite = connection.dialect.name == "sqlite"
        connection.info[_STATEMENT] = (
            _for_sqlite(connection) if is_sqlite else _for_postgresql(connection.dialect)
        )
    return str(connection.info[_STATEMENT])


def parameters(generation: int, many: Sequence[Records]) -> tuple[object, ...]:
    return generation, *map(as_json, _rows(many))


def _rows(many: Sequence[Records]) -> tuple[Rows, ...]:
    now, kept = datetime.now(UTC), [records.reply for records in many if records.reply]
    # In order of key, so that two servers cannot deadlock.
    kept.sort(key=lambda one: (one.site, one.key_digest))
    score_rows = [row for records in many for row in records.scores]
    return (
        [
            (one.site, one.key_digest, one.request_digest, *_columns_of(one.reply), now, one.batch)
            for one in kept
        ],
        [(one.site, patient, one.key_digest) for one in kept for patient in one.patient_ids],
        # Plain tuples, which orjson writes without calling back.
        [row[:-1] for row in score_rows],
        [row[:] for records in many for row in records.audit],
        queued_by(score_rows),
    )


def queued_by(score_rows: Sequence[ScoreRow]) -> Rows:
    """The rows that these scores add to the worklist's queue."""
    now = datetime.now(UTC)
    return [(row.site, row.model, row.patient_id, now, row.level) for row in score_rows if row.patient_id]


def _columns_of(reply: Reply) -> tuple[int, str, str]:
    return reply.status, reply.media_type, reply.body.decode()


def _for_sqlite(connection: Connection) -> str:
    """The statement for SQLite, where only a (temporary) trigger can write to several tables at once."""
    names = [insert.table.name for insert in _INSERTS]
    body = "; ".join(insert.sql(connection.dialect, f"new.{insert.table.name}") for insert in _INSERTS)
    columns = ", ".join(f"NULL AS {name}" for name in ("generation", *names))
    connection.exec_driver_sql(f"CREATE TEMP VIEW IF NOT EXISTS intake AS SELECT {columns}")
    connection.exec_driver_sql(
        "CREATE TEMP TRIGGER IF NOT EXISTS take_in INSTEAD OF INSERT ON intake BEGIN "
        f"SELECT RAISE(ABORT, 'outdated') FROM generation WHERE value != new.generation; {body}; END"
    )
    return f"INSERT INTO intake VALUES (?{', ?' * len(names)})"


def _for_postgresql(dialect: Dialect) -> str:
    """The statement for PostgreSQL. Its lock keeps the generation from rising until it has committed."""
    inserts = (
        f"into_{insert.table.name} AS ({insert.sql(dialect, '%s', '(SELECT is_current FROM checked)')})"
        for insert in _INSERTS
    )
    checked = "checked AS (SELECT value = %s AS is_current FROM generation FOR KEY SHARE)"
    return f"WITH {checked}, {', '.join(inserts)} SELECT is_current FROM checked"


@contextmanager
def _refusals_explained() -> Iterator[None]:
    try:
        yield
    except exc.IntegrityError as error:
        cause = str(error.orig).partition("\n")[0]
        if cause == "outdated":
            raise Outdated from None
        if "replies" in cause or "reply_patients" in cause:
            raise AlreadyAnswered from None
        raise
