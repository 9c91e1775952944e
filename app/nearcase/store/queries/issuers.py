"""The issuers whose tokens a site trusts, and the tokens that have been used."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import delete, exc, insert

from nearcase.domain.errors import Unauthenticated
from nearcase.store.engine.database import Connection
from nearcase.store.tables import issuers, used_tokens


def put(connection: Connection, issuer: str, site: str, jwks: Mapping[str, Any]) -> None:
    remove(connection, issuer)
    connection.execute(insert(issuers).values(issuer=issuer, site=site, jwks=jwks))


def remove(connection: Connection, issuer: str) -> None:
    connection.execute(delete(issuers).filter_by(issuer=issuer))


def use_token(connection: Connection, digest: str, expires_at: datetime) -> None:
    """The primary key decides between two servers that are shown one token at once."""
    try:
        connection.execute(insert(used_tokens).values(digest=digest, expires_at=expires_at))
    except exc.IntegrityError:
        raise Unauthenticated("This token has been used before. Give each call a new jti.") from None


def forget_tokens(connection: Connection, expired_before: datetime) -> None:
    connection.execute(delete(used_tokens).where(used_tokens.c.expires_at < expired_before))
