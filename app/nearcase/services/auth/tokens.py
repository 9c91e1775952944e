"""Callers who present a JWT, as CDS Hooks defines it. Only registered keys count: `jku` is never fetched."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any

import jwt

from nearcase.domain.access import Caller, Role, digest_of
from nearcase.domain.errors import Unauthenticated
from nearcase.services.runtime.context import Call, use_case
from nearcase.services.runtime.process import Runtime
from nearcase.store.engine.database import Connection
from nearcase.store.queries import issuers
from nearcase.store.queries.records import Records
from nearcase.store.queries.snapshot import Issuer, Snapshot

ALGORITHMS = (*(f"{family}{bits}" for family in ("ES", "RS", "PS") for bits in (256, 384, 512)), "EdDSA")
_CLAIMS = ["iss", "aud", "exp", "iat", "jti"]
# How far an issuer's clock may run ahead of ours.
_LEEWAY_SECONDS = 60
_LONGEST_LIFE_HOURS = 24
# A used token is remembered past its expiry, for the server whose clock is slow.
_KEPT_FOR = timedelta(minutes=10)


def is_token(bearer: str) -> bool:
    """Our keys hold no dot."""
    return "." in bearer


async def call_with(runtime: Runtime, token: str, path: str) -> Call:
    """Uses the token up. The operator sets its audience, since a caller can send any Host header."""
    if runtime.settings.public_url is None:
        raise Unauthenticated("This server takes no JWT until its operator sets NEARCASE_PUBLIC_URL.")
    audience = runtime.settings.public_url + path
    header, claims = _unverified(token)

    def identify(snapshot: Snapshot) -> Caller:
        issuer = snapshot.issuers.get(claims["iss"])
        if issuer is None:
            raise Unauthenticated("This token's issuer is not registered. See `nearcase issuers add`.")
        _verify(token, header, issuer, audience)
        return Caller(claims["iss"], Role.SCORER, issuer.site)

    call = await Call.open(runtime, identify)
    await _use_up(call, claims["jti"], _expiry(claims))
    return call


def _unverified(token: str) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        parts = jwt.decode_complete(token, options={"verify_signature": False})
    except (jwt.PyJWTError, RecursionError):
        raise Unauthenticated("This is neither a key nor a readable JWT.") from None
    header, claims = parts["header"], parts["payload"]
    if header.get("alg") not in ALGORITHMS:
        raise Unauthenticated(f"A token must be signed with one of {', '.join(ALGORITHMS)}.")
    if any(claims.get(name) in (None, "") for name in _CLAIMS) or not isinstance(claims["iss"], str):
        raise Unauthenticated(f"A token needs the claims {', '.join(_CLAIMS)}.")
    return header, claims


def _verify(token: str, header: dict[str, Any], issuer: Issuer, audience: str) -> None:
    algorithm, key_id = header["alg"], header.get("kid")
    for key in issuer.jwks["keys"]:
        # A key from a PEM file has no id and names no algorithm.
        if key.get("kid", key_id) != key_id or key.get("alg", algorithm) != algorithm:
            continue
        try:
            jwt.decode(
                token, jwt.PyJWK(key, algorithm), [algorithm], audience=audience, leeway=_LEEWAY_SECONDS
            )
        except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
            continue
        except jwt.InvalidAudienceError:
            raise Unauthenticated(f"This token's aud must be exactly {audience}") from None
        except jwt.PyJWTError:
            raise Unauthenticated(
                "This token has expired, is not valid yet, or has a malformed claim."
            ) from None
        return
    raise Unauthenticated("No registered key of this issuer has signed this token. Check its kid and alg.")


def _expiry(claims: dict[str, Any]) -> datetime:
    expiry = int(claims["exp"])
    if not time.time() < expiry <= time.time() + _LONGEST_LIFE_HOURS * 3600:
        raise Unauthenticated(f"This token has expired, or would last over {_LONGEST_LIFE_HOURS} hours.")
    return datetime.fromtimestamp(expiry, UTC)


@use_case(Role.SCORER)
async def _use_up(call: Call, token_id: str, expires_at: datetime) -> None:
    def write(connection: Connection) -> None:
        issuers.use_token(connection, digest_of(repr((call.caller.id, token_id))), expires_at)
        issuers.forget_tokens(connection, datetime.now(UTC) - _KEPT_FOR)

    await call.commit(Records(audit=()), write)
