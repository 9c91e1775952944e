"""A request's audit entries, scores and kept reply. Those of many requests are stored together.

Where they are all that a commit holds, one statement checks the generation and fills every table. That is one
round trip to PostgreSQL, and on SQLite one stretch in which the interpreter is free for other requests.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import Dialect, exc

from nearcase.store.columns import as_json
from nearcase.store.engine.bulk import Rows
from nearcase.store.engine.database import Connection, Database
from nearcase.store.engine.generation import Outdated
from nearcase.store.queries import audit, replies, scores, summaries
from nearcase.store.queries.audit import AuditRow
from nearcase.store.queries.replies import AlreadyAnswered, KeptReply
from nearcase.store.queries.scores import ScoreRow

_INSERTS = (replies.INSERT, replies.LINK, scores.INSERT, audit.INSERT, summaries.QUEUE)
_STATEMENT = "nearcase.records"


@dataclass(frozen=True, slots=True)
class Records:
    audit: Sequence[AuditRow] = ()
    scores: Sequence[ScoreRow] = ()
    reply: KeptReply | None = None


def store(connection: Connection, records: Records) -> None:
    """Stores the records as part of a larger transaction."""
    with _refusals_explained():
        for insert, rows in zip(_INSERTS, _rows([records]), strict=True):
            insert.run(connection, rows)


def commit(database: Database, generation: int, many: Sequence[Records]) -> None:
    """Stores them in one transaction. Stores nothing, and raises Outdated, if the generation has moved."""
    with _refusals_explained(), database.committing_each() as connection:
        if _STATEMENT not in connection.info:
            connection.info[_STATEMENT] = (
                _for_sqlite(connection) if database.is_sqlite else _for_postgresql(connection.dialect)
            )
        result = connection.exec_driver_sql(
            connection.info[_STATEMENT], (generation, *map(as_json, _rows(many)))
        )
        if result.returns_rows and not result.scalar():
            raise Outdated


def _rows(many: Sequence[Records]) -> tuple[Rows, ...]:
    score_rows = [row for records in many for row in records.scores]
    return (
        *replies.rows_of([records.reply for records in many if records.reply]),
        score_rows,
        [row for records in many for row in records.audit],
        list(dict.fromkeys((row.site, row.model, row.patient_id) for row in score_rows if row.patient_id)),
    )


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
