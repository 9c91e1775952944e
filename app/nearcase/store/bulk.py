"""Many rows, or many values, as one JSON parameter.

A driver's `executemany` runs Python and takes the interpreter's lock for every row. One statement that
unpacks JSON runs wholly inside the database, beside the thread that answers requests.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Dialect, Table, func, literal, select
from sqlalchemy.dialects import postgresql

from nearcase.store.columns import as_json

Rows = Sequence[tuple[object, ...]]


@dataclass(frozen=True)
class BulkInsert:
    """Inserts tuples of these columns. Times must be in UTC, and a JSON column's value is given as text."""

    table: Table
    columns: tuple[str, ...]
    # Given, a row whose primary key exists already sets these columns there.
    on_conflict_set: tuple[str, ...] = ()

    def run(self, connection: Connection, rows: Rows) -> None:
        if rows:
            connection.exec_driver_sql(_statement(self, connection.dialect), (as_json(rows),))


@lru_cache(maxsize=64)
def _statement(bulk: BulkInsert, dialect: Dialect) -> str:
    if dialect.name == "sqlite":
        values = (f"json_extract(value, '$[{position}]')" for position in range(len(bulk.columns)))
        # SQLite needs a WHERE clause to tell ON CONFLICT from a join's ON.
        source = "json_each(?) WHERE true"
    else:
        types = (bulk.table.c[name].type.compile(dialect) for name in bulk.columns)
        values = (f"(value->>{position})::{kind}" for position, kind in enumerate(types))
        source = "jsonb_array_elements(%s::jsonb)"
    insert = (
        f"INSERT INTO {bulk.table.name} ({', '.join(bulk.columns)}) SELECT {', '.join(values)} FROM {source}"
    )
    if not bulk.on_conflict_set:
        return insert
    key = ", ".join(column.name for column in bulk.table.primary_key)
    changes = ", ".join(f"{name} = excluded.{name}" for name in bulk.on_conflict_set)
    return f"{insert} ON CONFLICT ({key}) DO UPDATE SET {changes}"


def is_among(connection: Connection, column: Column[Any], values: Collection[object]) -> ColumnElement[bool]:
    """`column IN values`, without a bound on how many there are."""
    if connection.dialect.name == "sqlite":
        unpacked = func.json_each(as_json(list(values))).table_valued("value")
        return column.in_(select(unpacked.c.value))
    return column == func.any(literal(list(values), postgresql.ARRAY(column.type)))
