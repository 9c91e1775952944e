"""Keys, as an operator manages them from the command line while servers run."""

import secrets
from datetime import UTC, datetime

from nearcase.domain.access import Caller, Key, Role, digest_of
from nearcase.domain.errors import InvalidInput, NotFound
from nearcase.features.access import queries
from nearcase.features.access.queries import Credentials
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit_at
from nearcase.features.sites.settings import ensure_site
from nearcase.runtime.unit_of_work import UnitOfWork, use_case


@use_case(Role.ADMIN)
async def add_key(
    work: UnitOfWork, role: Role, site: str | None, label: str = "", expires_at: datetime | None = None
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
    if site is not None:
        ensure_site(work, site)
        audit_at(work, site, Action.ADD_KEY, key_id)
    work.write(
        queries.add_key, digest_of(secret), Key(Caller(key_id, role, site), label, now, expires_at, None)
    )
    work.invalidate_snapshot()
    return secret


@use_case(Role.ADMIN)
async def revoke_key(work: UnitOfWork, key_or_id: str) -> Key:
    """The key, as it was before."""
    known = work.snapshot[Credentials].keys_by_digest
    key = known.get(digest_of(key_or_id)) or {key.caller.id: key for key in known.values()}.get(key_or_id)
    if key is None:
        raise NotFound("No such key. `nearcase keys list` shows their ids.")
    work.write(queries.revoke_key, key.caller.id, datetime.now(UTC))
    work.invalidate_snapshot()
    if key.caller.site is not None:
        audit_at(work, key.caller.site, Action.REVOKE_KEY, key.caller.id)
    return key
