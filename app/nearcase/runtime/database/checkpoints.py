"""Copying SQLite's write-ahead log into the database beside the commits, and not between them."""

import threading
from contextlib import suppress

from nearcase.domain.errors import Unavailable
from nearcase.runtime.database.connections import Database

_PAUSE_SECONDS = 0.2


class Checkpointer:
    """Only a commit's own checkpoint lets the log start again. This leaves that one little to copy."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.is_due = False
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="checkpointer", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while not self._closed.wait(_PAUSE_SECONDS):
            if self.is_due:
                self.is_due = False
                with suppress(Unavailable), self._database.committing_each() as connection:
                    connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
