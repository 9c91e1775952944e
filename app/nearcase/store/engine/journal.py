"""Getting erased rows out of SQLite's files, which keep them for as long as a reader may need them."""

from sqlalchemy import select, update

from nearcase.store.engine.database import PATIENCE_SECONDS, Database
from nearcase.store.tables import sites

# Every writer waits while a checkpoint waits for readers.
_MILLISECONDS_FOR_READERS = 50


def flush_erasures(database: Database) -> set[str]:
    """The sites whose erased rows are still in the files, after one attempt to get them out."""
    if not database.is_sqlite:
        return set()
    with database.committing_each() as connection:
        behind = select(*sites.c["name", "erasures"]).where(sites.c.erasures_flushed < sites.c.erasures)
        erasures = {row.name: row.erasures for row in connection.execute(behind)}
        if not erasures:
            return set()
        connection.exec_driver_sql(f"PRAGMA busy_timeout={_MILLISECONDS_FOR_READERS}")
        try:
            is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy
        finally:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * PATIENCE_SECONDS}")
        if is_busy:
            return set(erasures)
        for site, count in erasures.items():
            theirs = update(sites).where(sites.c.name == site, sites.c.erasures_flushed < count)
            connection.execute(theirs.values(erasures_flushed=count))
        return set()
