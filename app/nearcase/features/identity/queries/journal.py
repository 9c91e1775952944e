"""Getting erased rows out of SQLite's files, which keep them for as long as a reader may need them."""

from nearcase.runtime.database.connections import PATIENCE_SECONDS, Database

# Every writer waits while a checkpoint waits for readers.
_MILLISECONDS_FOR_READERS = 50


def empty_journal(database: Database) -> bool:
    """Whether the write-ahead log is now empty. It is not while a reader still needs it."""
    with database.committing_each() as connection:
        connection.exec_driver_sql(f"PRAGMA busy_timeout={_MILLISECONDS_FOR_READERS}")
        try:
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * PATIENCE_SECONDS}")
