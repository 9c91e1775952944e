"""API keys, of which only digests are stored."""

from datetime import datetime

from sqlalchemy import func, insert, literal, select, update

from nearcase.domain.access import Caller, Key, Role
from nearcase.store.columns import UtcTime
from nearcase.store.engine.database import Connection
from nearcase.store.tables import keys


def add(connection: Connection, digest: str, key: Key) -> None:
    connection.execute(
        insert(keys).values(
            id=key.caller.id,
            digest=digest,
            role=key.caller.role.value,
            site=key.caller.site,
            label=key.label,
            created_at=key.created_at,
            expires_at=key.expires_at,
        )
    )


def by_digest(connection: Connection) -> dict[str, Key]:
    return {
        row.digest: Key(
            Caller(row.id, Role(row.role), row.site),
            row.label,
            row.created_at,
            row.expires_at,
            row.revoked_at,
        )
        for row in connection.execute(select(keys).order_by(keys.c.created_at))
    }


def revoke(connection: Connection, key_id: str, at: datetime) -> None:
    first_time = func.coalesce(keys.c.revoked_at, literal(at, UtcTime))
    connection.execute(update(keys).where(keys.c.id == key_id).values(revoked_at=first_time))
