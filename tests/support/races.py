"""Making something happen in the middle of a request, by watching the statements that reach the database."""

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
def meanwhile(fragment, do, skip=0):
    """Does it once, just after a read that holds this fragment of SQL, and while its request waits."""
    pending = [do, *[None] * skip]

    def after(_connection, _cursor, statement, *_):
        if pending and statement.startswith("SELECT") and fragment in statement and pending.pop():
            do()

    with on_every_engine("after_cursor_execute", after):
        yield
    assert not pending, "the statement was never run"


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
