"""The console's sessions, of which only digests are stored."""

from datetime import datetime

from sqlalchemy import delete, insert, select

from nearcase.store.engine.database import Connection
from nearcase.store.tables import sessions


def add(connection: Connection, digest: str, key_digest: str, expires_at: datetime) -> None:
    connection.execute(insert(sessions).values(digest=digest, key_digest=key_digest, expires_at=expires_at))


def key_digest_of(connection: Connection, digest: str, now: datetime) -> str | None:
    """None unless the session is still running."""
    running = select(sessions.c.key_digest).where(sessions.c.digest == digest, sessions.c.expires_at > now)
    return connection.execute(running).scalar_one_or_none()


def remove(connection: Connection, digest: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.digest == digest))


def remove_expired(connection: Connection, now: datetime) -> None:
    connection.execute(delete(sessions).where(sessions.c.expires_at <= now))
