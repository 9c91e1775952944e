"""Making something happen in the middle of a request, by watching the statements that reach the database."""

import threading
from contextlib import contextmanager

from sqlalchemy import Engine, event


@contextmanager
def on_every_engine(moment, listener):
    event.listen(Engine, moment, listener)
    try:
        yield
    finally:
        event.remove(Engine, moment, listener)


@contextmanager
def meanwhile(fragment, do):
    """Does it once, when the first read with this fragment of SQL has ended, and while its request waits."""
    readers, done = [], []

    def note(_connection, _cursor, statement, *_):
        if not readers and statement.startswith("SELECT") and fragment in statement:
            readers.append(threading.current_thread())

    def after_the_read(*_):
        if readers == [threading.current_thread()] and not done:
            done.append(True)
            do()

    with on_every_engine("after_cursor_execute", note), on_every_engine("checkin", after_the_read):
        yield
    assert done, "the statement was never run"


@contextmanager
def statements():
    """A list that gains each statement, with its parameters."""
    seen = []
    with on_every_engine("before_cursor_execute", lambda *sent: seen.append(sent[2:4])):
        yield seen


def rows_found(service, seen, fragment):
    """How many rows each of the statements with this fragment finds now."""
    with service.database.reading() as connection:
        return [len(connection.exec_driver_sql(*one).all()) for one in seen if fragment in one[0]]
