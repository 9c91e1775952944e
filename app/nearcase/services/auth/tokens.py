"""Callers who present a JWT, as CDS Hooks defines it. Only registered keys count: `jku` is never fetched."""

import time
from datetime import UTC, datetime, timedelta
from typing import Any

import jwt

from nearcase.domain.access import Caller, Role, digest_of
from nearcase.domain.errors import Unauthenticated
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.engine.database import Connection
from nearcase.store.queries import credentials
from nearcase.store.queries.records import Records
from nearcase.store.queries.snapshot import Snapshot

ALGORITHMS = (*(f"{family}{bits}" for family in ("ES", "RS", "PS") for bits in (256, 384, 512)), "EdDSA")
_CLAIMS = ["iss", "aud", "exp", "iat", "jti"]
# How far an issuer's clock may run ahead of ours.
_LEEWAY_SECONDS = 60
_LONGEST_LIFE_HOURS = 24
# A used token is remembered past its expiry, for the server whose clock is slow.
_KEPT_FOR = timedelta(minutes=10)


class IssuerToken:
    """A JWT that is well formed, but not yet verified."""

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
async def use_up(context: Context, token: IssuerToken) -> Prepared[None]:
    """Stores a verified token's id, so that no server takes it again."""
    expiry, digest = int(token.claims["exp"]), digest_of(repr((context.caller.id, token.claims["jti"])))
    if not time.time() < expiry <= time.time() + _LONGEST_LIFE_HOURS * 3600:
        raise Unauthenticated(f"This token has expired, or would last over {_LONGEST_LIFE_HOURS} hours.")

    def write(connection: Connection) -> None:
        credentials.use_token(connection, digest, datetime.fromtimestamp(expiry, UTC))
        credentials.forget_tokens(connection, datetime.now(UTC) - _KEPT_FOR)

    return Prepared(None, Records(), write)
