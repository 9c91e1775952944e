"""Keys, sessions, and issuers with their used tokens. Of a secret, only its digest is stored."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, delete, exc, func, insert, literal, select, update

from nearcase.domain.access import Caller, Issuer, Key, Person, Role
from nearcase.store.tables import UtcTime, issuers, keys, people, sessions, tenants, used_tokens

# A used token is remembered past its expiry, for the server whose clock is slow.
_KEPT_FOR = timedelta(minutes=10)
# Who began a session: a key, by its digest, or a person, with the id of their grant.
Holder = str | tuple[str, Person]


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


def add_session(connection: Connection, digest: str, holder: Holder, expires_at: datetime) -> None:
    """Stores the session, and removes those that have expired."""
    held = (
        {"key_digest": holder} if isinstance(holder, str) else {"grant_id": holder[0], "person": holder[1].id}
    )
    connection.execute(delete(sessions).where(sessions.c.expires_at <= datetime.now(UTC)))
    connection.execute(insert(sessions).values(digest=digest, expires_at=expires_at, **held))


def holder_of(connection: Connection, digest: str, now: datetime) -> Holder | None:
    """Who began the session, or None if it has ended."""
    named = select(sessions, people.c.name).outerjoin(people, people.c.id == sessions.c.person)
    row = connection.execute(named.where(sessions.c.digest == digest, sessions.c.expires_at > now)).first()
    return None if row is None else row.key_digest or (row.grant_id, Person(row.person, row.name))


def remove_session(connection: Connection, digest: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.digest == digest))


def issuers_by_name(connection: Connection) -> dict[str, Issuer]:
    sites: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for row in connection.execute(select(tenants).order_by(tenants.c.tenant)):
        sites[row.issuer][row.tenant] = row.site
    listed = connection.execute(select(issuers))
    return {row.issuer: Issuer(row.site, sites[row.issuer], row.jwks) for row in listed}


def put_issuer(connection: Connection, name: str, issuer: Issuer) -> None:
    remove_issuer(connection, name)
    connection.execute(insert(issuers).values(issuer=name, site=issuer.site, jwks=issuer.jwks))
    for tenant, site in issuer.sites_by_tenant.items():
        connection.execute(insert(tenants).values(issuer=name, tenant=tenant, site=site))


def remove_issuer(connection: Connection, name: str) -> None:
    """Its tenants follow by cascade."""
    connection.execute(delete(issuers).filter_by(issuer=name))


def use_once(connection: Connection, digest: str, expires_at: datetime) -> bool:
    """Whether this is a token's first use. The primary key decides between two servers at once.

    If it is not, the transaction must be given up.
    """
    try:
        connection.execute(insert(used_tokens).values(digest=digest, expires_at=expires_at))
    except exc.IntegrityError:
        return False
    connection.execute(delete(used_tokens).where(used_tokens.c.expires_at < datetime.now(UTC) - _KEPT_FOR))
    return True
