"""Hurrying the jobs that a server would run later."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import select, update

from nearcase.runtime.tables import jobs
from tests.support.live import eventually


def run_job(service, kind):
    """Makes the jobs of this kind due, and waits until the server has run them."""
    past = datetime.now(UTC) - timedelta(seconds=1)
    with service.database.writing() as connection:
        assert connection.execute(update(jobs).filter_by(kind=kind).values(due_at=past)).rowcount
    waiting = select(jobs).filter_by(kind=kind, due_at=past)
    eventually(lambda: not service.database.read(lambda connection: connection.execute(waiting).all()))
