"""The one way to admit a caller: by a key, the console session of a key or a person, or an issuer's JWT."""

import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import jwt

from nearcase.domain.access import Caller, Person, Role, digest_of
from nearcase.domain.errors import Forbidden, Unauthenticated
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.process import Runtime
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.engine.database import Connection
from nearcase.store.queries.access import credentials
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.configuration.snapshot import Snapshot
from nearcase.store.queries.scoring.records import Records

ALGORITHMS = (*(f"{family}{bits}" for family in ("ES", "RS", "PS") for bits in (256, 384, 512)), "EdDSA")
_CLAIMS = ["iss", "aud", "exp", "iat", "jti"]
# How far an issuer's clock may run ahead of ours.
_LEEWAY_SECONDS = 60
_LONGEST_LIFE_HOURS = 24


class IssuerToken:
    """A CDS Hooks JWT, well formed but unverified. Only registered keys count: `jku` is never fetched."""

    def __init__(self, text: str, public_url: str | None, paths: Sequence[str]) -> None:
        """Its audience must be one of `paths` under `public_url`, since a caller can send any Host header."""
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
        self._text, self._header, self.claims = text, header, claims
        self._audiences = [public_url + path for path in paths]

    def caller_in(self, snapshot: Snapshot) -> Caller:
        """A scorer for the site of the issuer or its tenant, if one of the issuer's keys has signed."""
        issuer = snapshot.issuers.get(self.claims["iss"])
        if issuer is None:
            raise Unauthenticated("This token's issuer is not registered. See `nearcase issuers add`.")
        if not any(map(self._is_signed_by, issuer.jwks["keys"])):
            raise Unauthenticated(
                "No registered key of this issuer has signed this token. Check its kid and alg."
            )
        site = issuer.site_of(self.claims.get("tenant"))
        if site is None:
            raise Unauthenticated(
                "This token's tenant is absent or not registered. See `nearcase issuers add --tenant`."
            )
        return Caller(self.claims["iss"], Role.SCORER, site)

    def _is_signed_by(self, key: dict[str, Any]) -> bool:
        algorithm, key_id, audiences = self._header["alg"], self._header.get("kid"), self._audiences
        # A key from a PEM file has no id and names no algorithm.
        if key.get("kid", key_id) != key_id or key.get("alg", algorithm) != algorithm:
            return False
        try:
            verifier = jwt.PyJWK(key, algorithm)
            jwt.decode(self._text, verifier, [algorithm], audience=audiences, leeway=_LEEWAY_SECONDS)
        except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
            return False
        except jwt.InvalidAudienceError:
            raise Unauthenticated(f"This token's aud must be exactly {audiences[0]}") from None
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

    def write(connection: Connection) -> None:
        if not credentials.use_once(connection, digest, datetime.fromtimestamp(expiry, UTC)):
            raise Unauthenticated("This token has been used before. Give each call a new jti.")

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
            identify = await _holder_of(runtime, credential)
        case IssuerToken():
            identify = credential.caller_in
    try:
        context = Context(runtime, identify)
    except Unauthenticated:
        # The key, the grant or the issuer may be newer than this server's snapshot.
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


def person_under(grant_id: str, person: Person, snapshot: Snapshot) -> Caller:
    grant = snapshot.grants.get(grant_id)
    if grant is None:
        raise Unauthenticated("Your session has ended, because your access has changed. Sign in again.")
    return Caller(person.id, grant.role, grant.site, person.name)


async def _holder_of(runtime: Runtime, session: Session) -> Callable[[Snapshot], Caller]:
    holder = await runtime.read(credentials.holder_of, digest_of(session.secret), datetime.now(UTC))
    if holder is None:
        raise Unauthenticated("Your session has ended. Sign in again.")
    return partial(_key_holder, holder) if isinstance(holder, str) else partial(person_under, *holder)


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
    write = partial(credentials.add_session, digest=digest, holder=key_digest, expires_at=ends)
    return Prepared(session, context.audit(Action.SIGN_IN), write)


async def sign_out(runtime: Runtime, session: Session) -> None:
    def end() -> None:
        with runtime.database.writing() as connection:
            credentials.remove_session(connection, digest_of(session.secret))

    await runtime.run_short(end)
