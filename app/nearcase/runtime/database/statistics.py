"""Keeping patients out of PostgreSQL's statistics, which copy a column's values and outlive its rows."""

from sqlalchemy import Boolean, Connection, Integer

from nearcase.runtime.database.schema import metadata

# The planner needs these, and they say nothing of a patient. Counters and flags are kept too.
_KEPT = {"site", "model", "name", "version", "model_version", "active_version", "action", "retracted_at"}


def withhold_from_statistics(connection: Connection) -> None:
    """Drops what was gathered on every other column of our tables, and stops it being gathered again."""
    quoted = connection.dialect.identifier_preparer.quote
    for table in metadata.tables.values():
        for column in table.columns:
            if column.name not in _KEPT and not isinstance(column.type, Integer | Boolean):
                alter = f"ALTER TABLE {table.name} ALTER COLUMN {quoted(column.name)}"
                # Only a superuser may delete statistics. Restating the type drops them, and rewrites nothing.
                connection.exec_driver_sql(f"{alter} TYPE {column.type.compile(connection.dialect)}")
                connection.exec_driver_sql(f"{alter} SET STATISTICS 0")
