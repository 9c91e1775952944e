"""Keys, sessions, and issuers with their used tokens. Of a secret, only its digest is stored."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, delete, exc, func, insert, literal, select, update

from nearcase.domain.access import Caller, Key, Role
from nearcase.domain.errors import Unauthenticated
from nearcase.store.tables import UtcTime, issuers, keys, sessions, used_tokens

# A used token is remembered past its expiry, for the server whose clock is slow.
_KEPT_FOR = timedelta(minutes=10)


def add_key(connection: Connection, digest: str, key: Key) -> None:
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


def keys_by_digest(connection: Connection) -> dict[str, Key]:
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


def revoke_key(connection: Connection, key_id: str, at: datetime) -> None:
    first_time = func.coalesce(keys.c.revoked_at, literal(at, UtcTime))
    connection.execute(update(keys).where(keys.c.id == key_id).values(revoked_at=first_time))


def add_session(connection: Connection, digest: str, key_digest: str, expires_at: datetime) -> None:
    """Stores the session, and removes those that have expired."""
    connection.execute(delete(sessions).where(sessions.c.expires_at <= datetime.now(UTC)))
    connection.execute(insert(sessions).values(digest=digest, key_digest=key_digest, expires_at=expires_at))


def key_digest_of(connection: Connection, digest: str, now: datetime) -> str | None:
    """The digest of the key that began the session, or None if it has ended."""
    running = select(sessions.c.key_digest).where(sessions.c.digest == digest, sessions.c.expires_at > now)
    return connection.execute(running).scalar_one_or_none()


def remove_session(connection: Connection, digest: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.digest == digest))


def put_issuer(connection: Connection, issuer: str, site: str, jwks: Mapping[str, Any]) -> None:
    remove_issuer(connection, issuer)
    connection.execute(insert(issuers).values(issuer=issuer, site=site, jwks=jwks))


def remove_issuer(connection: Connection, issuer: str) -> None:
    connection.execute(delete(issuers).filter_by(issuer=issuer))


def use_token(connection: Connection, digest: str, expires_at: datetime) -> None:
    """Raises Unauthenticated for a used token. The primary key decides between two servers at once."""
    try:
        connection.execute(insert(used_tokens).values(digest=digest, expires_at=expires_at))
    except exc.IntegrityError:
        raise Unauthenticated("This token has been used before. Give each call a new jti.") from None
    connection.execute(delete(used_tokens).where(used_tokens.c.expires_at < datetime.now(UTC) - _KEPT_FOR))
