"""The one way to admit a caller, and the console's sessions, which stand in for a key."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

from nearcase.domain.access import Caller, Role, digest_of
from nearcase.domain.errors import Forbidden, Unauthenticated
from nearcase.services.auth.tokens import IssuerToken, use_up
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.process import Runtime
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.engine.database import Connection
from nearcase.store.queries import credentials
from nearcase.store.queries.audit import Action
from nearcase.store.queries.snapshot import Snapshot


@dataclass(slots=True)
class ApiKey:
    secret: str = field(repr=False)


@dataclass(slots=True)
class Session:
    secret: str = field(repr=False)


Credential = ApiKey | Session | IssuerToken


async def authenticate(runtime: Runtime, credential: Credential) -> Context:
    """The context of a request by whoever holds the credential. Raises Unauthenticated."""
    identify: Callable[[Snapshot], Caller]
    match credential:
        case ApiKey():
            identify = partial(_key_holder, digest_of(credential.secret))
        case Session():
            identify = partial(_key_holder, await _key_digest_of(runtime, credential))
        case IssuerToken():
            identify = credential.caller_in
    try:
        context = Context(runtime, identify)
    except Unauthenticated:
        # The key or the issuer may be newer than this server's snapshot.
        await runtime.refresh()
        context = Context(runtime, identify)
    if isinstance(credential, IssuerToken):
        await use_up(context, credential)
    return context


def _key_holder(key_digest: str, snapshot: Snapshot) -> Caller:
    key = snapshot.keys_by_digest.get(key_digest)
    if key is None or not key.works_at(datetime.now(UTC)):
        raise Unauthenticated("This key is unknown, revoked or expired. Ask your administrator for one.")
    return key.caller


async def _key_digest_of(runtime: Runtime, session: Session) -> str:
    digest, now = digest_of(session.secret), datetime.now(UTC)
    if key_digest := await runtime.read(credentials.key_digest_of, digest, now):
        return key_digest
    raise Unauthenticated("Your session has ended. Sign in again.")


async def sign_in(runtime: Runtime, key: ApiKey) -> Session:
    """A new session, which ends when it expires or its key is revoked. Its secret says nothing of the key."""
    context = await authenticate(runtime, key)
    if context.caller.role is Role.ADMIN:
        raise Forbidden(
            "That is an admin key. It belongs to no site and reads no patient's data, so the console has "
            "nothing to show it. Sign in with a scorer's or a steward's key."
        )
    return await _begin_session(context, key)


@use_case(Role.SCORER)
async def _begin_session(context: Context, key: ApiKey) -> Prepared[Session]:
    session, now = Session(secrets.token_urlsafe(32)), datetime.now(UTC)
    ends = now + timedelta(minutes=context.runtime.settings.session_minutes)

    def write(connection: Connection) -> None:
        credentials.remove_expired_sessions(connection, now)
        credentials.add_session(connection, digest_of(session.secret), digest_of(key.secret), ends)

    return Prepared(session, context.audit(Action.SIGN_IN), write)


async def sign_out(runtime: Runtime, session: Session) -> None:
    def end() -> None:
        with runtime.database.writing() as connection:
            credentials.remove_session(connection, digest_of(session.secret))

    await runtime.run_short(end)
