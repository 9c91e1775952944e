"""Sites and keys, as an operator manages them from the command line while servers run."""

import secrets
from datetime import UTC, datetime

from nearcase.domain.access import Caller, Key, Role, digest_of
from nearcase.domain.errors import InvalidInput, NotFound
from nearcase.domain.limits import check_name
from nearcase.store.engine.database import Database
from nearcase.store.queries.access import audit, credentials
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.configuration import sites


def add_key(
    database: Database, role: Role, site: str | None, label: str = "", expires_at: datetime | None = None
) -> str:
    """The new key, of which only a digest is kept. Creates the site if it is new."""
    if role is Role.ADMIN and site is not None:
        raise InvalidInput("An admin key belongs to no site. Leave out --site.")
    if role is not Role.ADMIN and site is None:
        raise InvalidInput(f"A {role}'s key belongs to a site. Name it with --site.")
    now, key_id = datetime.now(UTC), f"nc_{secrets.token_hex(6)}"
    if expires_at is not None and expires_at <= now:
        raise InvalidInput("That time of expiry has passed already.")
    secret = f"{key_id}_{secrets.token_hex(32)}"
    with database.changing() as connection:
        if site is not None:
            sites.add(connection, check_name("site", site))
            audit.by_operator(connection, site, Action.ADD_KEY, key_id)
        credentials.add_key(
            connection, digest_of(secret), Key(Caller(key_id, role, site), label, now, expires_at, None)
        )
    return secret


def revoke_key(database: Database, key_or_id: str) -> Key:
    with database.changing() as connection:
        known = credentials.keys_by_digest(connection)
        by_id = {key.caller.id: key for key in known.values()}
        key = known.get(digest_of(key_or_id)) or by_id.get(key_or_id)
        if key is None:
            raise NotFound("No such key. `nearcase keys list` shows their ids.")
        credentials.revoke_key(connection, key.caller.id, datetime.now(UTC))
        if key.caller.site is not None:
            audit.by_operator(connection, key.caller.site, Action.REVOKE_KEY, key.caller.id)
    return key


def add_site(database: Database, name: str) -> bool:
    """Whether the site is new."""
    with database.changing() as connection:
        return sites.add(connection, check_name("site", name))


def set_patient_id_system(database: Database, site: str, system: str | None) -> None:
    with database.changing() as connection:
        sites.check_exists(connection, site)
        sites.set_patient_id_system(connection, site, system)
        audit.by_operator(
            connection, site, Action.CONFIGURE_SITE, f"patient id system: {system or 'Patient.id'}"
        )
