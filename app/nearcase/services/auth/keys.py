"""Sites and keys, as an operator manages them from the command line while servers run."""

import secrets
from datetime import UTC, datetime

from nearcase.domain.access import Caller, Key, Role, digest_of
from nearcase.domain.errors import InvalidInput, NotFound
from nearcase.domain.names import check_name
from nearcase.store.engine.database import Database
from nearcase.store.engine.generation import changing
from nearcase.store.queries import audit, keys, sites, snapshot
from nearcase.store.queries.audit import Action
from nearcase.store.queries.snapshot import Site


def add_key(
    database: Database, role: Role, site: str | None, label: str = "", expires_at: datetime | None = None
) -> str:
    """Creates the site if it is new. The key is returned once, and only its digest is kept."""
    if role is Role.ADMIN and site is not None:
        raise InvalidInput("An admin key belongs to no site. Leave out --site.")
    if role is not Role.ADMIN and site is None:
        raise InvalidInput(f"A {role}'s key belongs to a site. Name it with --site.")
    now, key_id = datetime.now(UTC), f"nc_{secrets.token_hex(6)}"
    if expires_at is not None and expires_at <= now:
        raise InvalidInput("That time of expiry has passed already.")
    secret = f"{key_id}_{secrets.token_hex(32)}"
    with changing(database) as connection:
        if site is not None:
            sites.add(connection, check_name("site", site))
            audit.by_operator(connection, site, Action.ADD_KEY, key_id)
        keys.add(connection, digest_of(secret), Key(Caller(key_id, role, site), label, now, expires_at, None))
    return secret


def list_keys(database: Database) -> list[Key]:
    with database.reading() as connection:
        return list(keys.by_digest(connection).values())


def revoke_key(database: Database, key_or_id: str) -> Key:
    with changing(database) as connection:
        known = keys.by_digest(connection)
        by_id = {key.caller.id: key for key in known.values()}
        key = known.get(digest_of(key_or_id)) or by_id.get(key_or_id)
        if key is None:
            raise NotFound("No such key. `nearcase keys list` shows their ids.")
        keys.revoke(connection, key.caller.id, datetime.now(UTC))
        if key.caller.site is not None:
            audit.by_operator(connection, key.caller.site, Action.REVOKE_KEY, key.caller.id)
    return key


def add_site(database: Database, name: str) -> bool:
    """Says whether the site is new."""
    with changing(database) as connection:
        return sites.add(connection, check_name("site", name))


def list_sites(database: Database) -> list[Site]:
    with database.reading() as connection:
        return sorted(snapshot.load(connection).sites.values(), key=lambda site: site.name)


def set_patient_id_system(database: Database, site: str, system: str | None) -> None:
    with changing(database) as connection:
        sites.check_exists(connection, site)
        sites.set_patient_id_system(connection, site, system)
        audit.by_operator(
            connection, site, Action.CONFIGURE_SITE, f"patient id system: {system or 'Patient.id'}"
        )
