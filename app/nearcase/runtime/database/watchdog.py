"""Ends a server's waits for a PostgreSQL that has stopped answering.

No statement has a time limit, since honest work may take minutes. While any is slow, the watchdog asks on a
connection of its own whether PostgreSQL still answers, and whether it is still working for each connection.
"""

import logging
import os
import selectors
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from psycopg.pq import TransactionStatus
from sqlalchemy import event

from nearcase.runtime.database.connections import PATIENCE_SECONDS, Database

_LOOK_SECONDS = 1
_ANSWER_SECONDS = 4
_ITSELF = "SELECT pid, backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid()"
_AT_WORK = """
    SELECT pid, backend_start FROM pg_stat_activity
    WHERE (state LIKE 'idle%%' AND state_change < now() - make_interval(secs => %s)) IS NOT TRUE
"""
_END = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s AND backend_start = %s"
_Connection = psycopg.Connection[Any]
# A process of PostgreSQL's: its id, which is used again, and when it began.
_Backend = tuple[int, datetime]

log = logging.getLogger(__name__)


@dataclass
class _Watched:
    backend: _Backend | None = None
    # At how many looks in a row it was waiting for an answer.
    silent_looks: int = 0


class Watchdog:
    """Watches pools of one database, from before their first connection until it is closed."""

    def __init__(self, *pools: Database) -> None:
        self._pools = pools
        self._watched: WeakKeyDictionary[_Connection, _Watched] = WeakKeyDictionary()
        self._lock = threading.Lock()
        # PostgreSQL may never hear that these were cut off, and would keep their locks.
        self._abandoned: list[_Backend] = []
        self._closed = threading.Event()
        if not pools[0].is_sqlite:
            for pool in pools:
                event.listen(pool.engine, "connect", self._watch, insert=True)
            threading.Thread(target=self._run, name="watchdog", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _watch(self, connection: _Connection, _record: object) -> None:
        with self._lock:
            watched = self._watched[connection] = _Watched()
        watched.backend = connection.execute(_ITSELF).fetchone()

    def _run(self) -> None:
        while not self._closed.wait(_LOOK_SECONDS):
            is_slow = any(pool.longest_use() > _LOOK_SECONDS for pool in self._pools)
            if is_slow or self._abandoned or self._pools[0].is_hung:
                self._look()

    def _look(self) -> None:
        began, at_work = time.monotonic(), None
        with suppress(psycopg.Error), self._asking() as asking:
            at_work = set(asking.execute(_AT_WORK, [PATIENCE_SECONDS]))
            while self._abandoned:
                asking.execute(_END, self._abandoned.pop())
        # A refusal, such as of too many connections, is an answer too.
        is_hung = at_work is None and time.monotonic() - began >= _ANSWER_SECONDS
        if is_hung != self._pools[0].is_hung:
            log.warning("The database has stopped answering." if is_hung else "The database answers again.")
        for pool in self._pools:
            pool.is_hung = is_hung
            if is_hung:
                pool.close()
        with self._lock:
            everyone = list(self._watched.items())
        for connection, watched in everyone:
            watched.silent_looks = watched.silent_looks + 1 if _is_silent(connection) else 0
            is_forgotten = at_work is not None and watched.backend not in at_work
            if is_hung or (is_forgotten and watched.silent_looks * _LOOK_SECONDS > PATIENCE_SECONDS):
                self._abandon(connection, watched)

    def _abandon(self, connection: _Connection, watched: _Watched) -> None:
        _cut(connection)
        with self._lock:
            del self._watched[connection]
        if watched.backend:
            self._abandoned.append(watched.backend)

    @contextmanager
    def _asking(self) -> Iterator[_Connection]:
        """A new connection, which fails if opening it or using it takes too long."""
        engine = self._pools[0].engine
        arguments, options = engine.dialect.create_connect_args(engine.url)
        options = {**options, "connect_timeout": _ANSWER_SECONDS, "autocommit": True}
        with closing(psycopg.connect(*arguments, **options)) as connection:
            limit = threading.Timer(_ANSWER_SECONDS, _cut, [connection])
            limit.start()
            try:
                yield connection
            finally:
                limit.cancel()


def _is_silent(connection: _Connection) -> bool:
    """Whether a statement is sent in full, and no answer is there to be read."""
    with suppress(psycopg.Error, OSError), selectors.DefaultSelector() as selector:
        if connection.info.transaction_status == TransactionStatus.ACTIVE:
            selector.register(connection, selectors.EVENT_READ | selectors.EVENT_WRITE)
            return [ready for _, ready in selector.select(0)] == [selectors.EVENT_WRITE]
    return False


def _cut(connection: _Connection) -> None:
    """Makes whoever waits on the connection see it fail. Only the thread that uses it may close it."""
    with suppress(psycopg.Error, OSError), socket.socket(fileno=os.dup(connection.fileno())) as copy:
        copy.shutdown(socket.SHUT_RDWR)
