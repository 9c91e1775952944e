"""The one way to admit a caller: by a key, a console session that stands in for one, or an issuer's JWT."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import jwt

from nearcase.domain.access import Caller, Role, digest_of
from nearcase.domain.errors import Forbidden, Unauthenticated
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.process import Runtime
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.queries import credentials
from nearcase.store.queries.audit import Action
from nearcase.store.queries.records import Records
from nearcase.store.queries.snapshot import Snapshot

ALGORITHMS = (*(f"{family}{bits}" for family in ("ES", "RS", "PS") for bits in (256, 384, 512)), "EdDSA")
_CLAIMS = ["iss", "aud", "exp", "iat", "jti"]
# How far an issuer's clock may run ahead of ours.
_LEEWAY_SECONDS = 60
_LONGEST_LIFE_HOURS = 24


class IssuerToken:
    """A CDS Hooks JWT, well formed but unverified. Only registered keys count: `jku` is never fetched."""

    def __init__(self, text: str, public_url: str | None, path: str) -> None:
        """Its audience must be `path` under `public_url`, since a caller can send any Host header."""
        if public_url is None:
            raise Unauthenticated("This server takes no JWT until its operator sets NEARCASE_PUBLIC_URL.")
        try:
            parts = jwt.decode_complete(text, options={"verify_signature": False})
        except (jwt.PyJWTError, RecursionError):
            raise Unauthenticated("This is neither a key nor a readable JWT.") from None
        header, claims = parts["header"], parts["payload"]
        if header.get("alg") not in ALGORITHMS:
            raise Unauthenticated(f"A token must be signed with one of {', '.join(ALGORITHMS)}.")
        if any(claims.get(name) in (None, "") for name in _CLAIMS) or not isinstance(claims["iss"], str):
            raise Unauthenticated(f"A token needs the claims {', '.join(_CLAIMS)}.")
        self._text, self._audience, self._header, self.claims = text, public_url + path, header, claims

    def caller_in(self, snapshot: Snapshot) -> Caller:
        """A scorer for the issuer's site, if one of the issuer's keys verifies the token."""
        issuer = snapshot.issuers.get(self.claims["iss"])
        if issuer is None:
            raise Unauthenticated("This token's issuer is not registered. See `nearcase issuers add`.")
        if not any(map(self._is_signed_by, issuer.jwks["keys"])):
            raise Unauthenticated(
                "No registered key of this issuer has signed this token. Check its kid and alg."
            )
        return Caller(self.claims["iss"], Role.SCORER, issuer.site)

    def _is_signed_by(self, key: dict[str, Any]) -> bool:
        algorithm, key_id, audience = self._header["alg"], self._header.get("kid"), self._audience
        # A key from a PEM file has no id and names no algorithm.
        if key.get("kid", key_id) != key_id or key.get("alg", algorithm) != algorithm:
            return False
        try:
            verifier = jwt.PyJWK(key, algorithm)
            jwt.decode(self._text, verifier, [algorithm], audience=audience, leeway=_LEEWAY_SECONDS)
        except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
            return False
        except jwt.InvalidAudienceError:
            raise Unauthenticated(f"This token's aud must be exactly {audience}") from None
        except jwt.PyJWTError:
            raise Unauthenticated(
                "This token has expired, is not valid yet, or has a malformed claim."
            ) from None
        return True


@use_case(Role.SCORER)
async def _use_up(context: Context, token: IssuerToken) -> Prepared[None]:
    """Stores a verified token's id, so that no server takes it again."""
    expiry, digest = int(token.claims["exp"]), digest_of(repr((context.caller.id, token.claims["jti"])))
    if not time.time() < expiry <= time.time() + _LONGEST_LIFE_HOURS * 3600:
        raise Unauthenticated(f"This token has expired, or would last over {_LONGEST_LIFE_HOURS} hours.")
    write = partial(credentials.use_token, digest=digest, expires_at=datetime.fromtimestamp(expiry, UTC))
    return Prepared(None, Records(), write)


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
        await _use_up(context, credential)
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
    session = Session(secrets.token_urlsafe(32))
    ends = datetime.now(UTC) + timedelta(minutes=context.runtime.settings.session_minutes)
    digest, key_digest = digest_of(session.secret), digest_of(key.secret)
    write = partial(credentials.add_session, digest=digest, key_digest=key_digest, expires_at=ends)
    return Prepared(session, context.audit(Action.SIGN_IN), write)


async def sign_out(runtime: Runtime, session: Session) -> None:
    def end() -> None:
        with runtime.database.writing() as connection:
            credentials.remove_session(connection, digest_of(session.secret))

    await runtime.run_short(end)
