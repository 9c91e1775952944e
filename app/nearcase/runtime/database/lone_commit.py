"""Committing a lone request to SQLite on the event loop, where that is quicker than waking a thread.

Waking the writer's thread, and being woken by it, is a tenth of a lone score's time. The loop must never
wait for long, so this waits for no lock, runs no checkpoint, and stands back while the disk is slow.
"""

import time

from nearcase.runtime.database.changes import Changes, statement_for
from nearcase.runtime.database.connections import Database

_SLOW_SECONDS = 0.002
# After a slow commit, the loop is spared for this many times as long.
_STAND_BACK = 20
# One in so many goes to the writer's thread, which then runs any checkpoint that is due.
_IN_A_ROW = 100


class LoneCommits:
    def __init__(self, database: Database) -> None:
        self._connection = database.engine.connect()
        # Its settings must not go back to the pool.
        self._connection.detach()
        for pragma in ("busy_timeout=0", "wal_autocheckpoint=0"):
            self._connection.exec_driver_sql(f"PRAGMA {pragma}")
        # The writer's thread explains any failure, so the driver's own cursor will do.
        self._cursor = self._connection.connection.cursor()
        self._asked = 0
        self._not_before = 0.0

    def commit(self, changes: Changes) -> bool:
        """Whether they are stored. If not, the writer's thread is to try, and to say what is wrong."""
        began = time.monotonic()
        self._asked += 1
        if began < self._not_before or self._asked % _IN_A_ROW == 0:
            return False
        try:
            self._cursor.execute(*statement_for(self._connection, [changes]))
        except Exception:
            return False
        if (took := time.monotonic() - began) > _SLOW_SECONDS:
            self._not_before = began + _STAND_BACK * took
        return True

    def close(self) -> None:
        self._connection.close()
