"""Signing in to the console: a key is exchanged for a secret that expires, and that dies with the key."""

import secrets
from datetime import UTC, datetime, timedelta

from nearcase.domain.access import Role, digest_of
from nearcase.domain.errors import Forbidden, Unauthenticated
from nearcase.services.runtime.context import Call, holder_of, use_case
from nearcase.services.runtime.process import Runtime
from nearcase.store.engine.database import Connection
from nearcase.store.queries import sessions
from nearcase.store.queries.audit import Action


async def sign_in(runtime: Runtime, key: str) -> str:
    """The new session's secret. It is random, so it says nothing of the key."""
    call = await Call.with_key(runtime, key)
    if call.caller.role is Role.ADMIN:
        raise Forbidden(
            "That is an admin key. It belongs to no site and reads no patient's data, so the console has "
            "nothing to show it. Sign in with a scorer's or a steward's key."
        )
    return await _begin(call, digest_of(key))


@use_case(Role.SCORER)
async def _begin(call: Call, key_digest: str) -> str:
    secret, now = secrets.token_urlsafe(32), datetime.now(UTC)
    ends = now + timedelta(minutes=call.runtime.settings.session_minutes)

    def write(connection: Connection) -> None:
        sessions.remove_expired(connection, now)
        sessions.add(connection, digest_of(secret), key_digest, ends)

    await call.commit(call.records(Action.SIGN_IN), write)
    return secret


async def resume(runtime: Runtime, secret: str) -> Call:
    """A call by the key that the session was begun with."""
    key_digest = await runtime.read(
        lambda connection: sessions.key_digest_of(connection, digest_of(secret), datetime.now(UTC))
    )
    if key_digest is None:
        raise Unauthenticated("Your session has ended. Sign in again.")
    return await Call.open(runtime, holder_of(key_digest))


async def sign_out(runtime: Runtime, secret: str) -> None:
    def end() -> None:
        with runtime.database.writing() as connection:
            sessions.remove(connection, digest_of(secret))

    await runtime.run_short(end)
