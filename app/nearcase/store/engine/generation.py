"""The counter that tells a server when its cached keys, models and memories are out of date."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from sqlalchemy import select, update

from nearcase.store.engine.database import Connection, Database
from nearcase.store.tables import generation

_READ = select(generation.c.value)
_HOLD = _READ.with_for_update(read=True, key_share=True)


class Outdated(Exception):
    """What the work was based on has changed since, so nothing was written."""


def read(connection: Connection) -> int:
    return int(connection.execute(_READ).scalar_one())


def hold(connection: Connection) -> int:
    """The generation, which nobody can raise until this transaction ends."""
    return int(connection.execute(_HOLD).scalar_one())


def advance(connection: Connection) -> int:
    """The generation before this raised it. The transaction then has the database to itself."""
    if connection.dialect.name == "postgresql":
        # A table lock queues fairly, where a row lock could be starved by a stream of commits.
        connection.exec_driver_sql("LOCK TABLE generation IN EXCLUSIVE MODE")
    raised = update(generation).values(value=generation.c.value + 1).returning(generation.c.value)
    return int(connection.execute(raised).scalar_one()) - 1


@contextmanager
def changing(database: Database) -> Iterator[Connection]:
    """A transaction whose effect every server sees by its next request."""
    with database.writing() as connection:
        advance(connection)
        yield connection


def touch(connection: Connection) -> None:
    """Writes the time, to show that the database still takes writes."""
    connection.execute(update(generation).values(checked_at=datetime.now(UTC)))
