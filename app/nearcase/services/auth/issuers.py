"""The issuers of JWTs, as an operator manages them from the command line while servers run."""

import json
import re
from typing import Any

import jwt
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from jwt.algorithms import ECAlgorithm, OKPAlgorithm, RSAAlgorithm

from nearcase.domain.errors import Conflict, InvalidInput, NotFound
from nearcase.services.auth.authentication import ALGORITHMS
from nearcase.store.engine.database import Database
from nearcase.store.queries import audit, credentials, sites, snapshot
from nearcase.store.queries.audit import Action
from nearcase.tabular.files.text import decode

Jwk = dict[str, Any]
_PEM = re.compile(r"-----BEGIN ([A-Z ]+)-----[^-]+-----END \1-----")
_UNREADABLE = (
    ValueError,
    TypeError,
    KeyError,
    AttributeError,
    RecursionError,
    UnsupportedAlgorithm,
    jwt.PyJWTError,
)
_LEAST_RSA_BITS = 2048
_SECRET = "The file holds a private or shared key, which must stay with the issuer. Give its public keys."


def add_issuer(database: Database, issuer: str, site: str, key_file: bytes) -> int:
    """How many keys the issuer now has. They replace any that it had."""
    if not issuer or not issuer.isprintable():
        raise InvalidInput("Name the issuer exactly as the iss claim of its tokens does.")
    keys = _public_keys(decode(key_file).text)
    with database.changing() as connection:
        sites.check_exists(connection, site)
        known = snapshot.load(connection).issuers.get(issuer)
        if known and known.site != site:
            raise Conflict(
                f'An issuer speaks for one site, and this one does for "{known.site}". Remove it first.'
            )
        credentials.put_issuer(connection, issuer, site, {"keys": keys})
        audit.by_operator(connection, site, Action.ADD_ISSUER, issuer)
    return len(keys)


def remove_issuer(database: Database, issuer: str) -> None:
    with database.changing() as connection:
        known = snapshot.load(connection).issuers.get(issuer)
        if known is None:
            raise NotFound("No such issuer. `nearcase issuers list` shows them.")
        credentials.remove_issuer(connection, issuer)
        audit.by_operator(connection, known.site, Action.REMOVE_ISSUER, issuer)


def _public_keys(text: str) -> list[Jwk]:
    try:
        keys = _from_jwks(json.loads(text)) if text.lstrip().startswith("{") else _from_pem(text)
    except _UNREADABLE:
        keys = []
    if not keys:
        raise InvalidInput("The file is not a JWK Set or PEM of public signing keys: RSA, EC or Ed25519.")
    return keys


def _from_jwks(document: Jwk) -> list[Jwk]:
    keys = document.get("keys", [document])
    if any("d" in key or "k" in key for key in keys):
        raise InvalidInput(_SECRET)
    signing = [
        key for key in keys if key.get("use", "sig") == "sig" and key.get("alg") in (None, *ALGORITHMS)
    ]
    return [
        _as_jwk(jwt.PyJWK(key).key) | {name: str(key[name]) for name in ("kid", "alg") if key.get(name)}
        for key in signing
    ]


def _from_pem(text: str) -> list[Jwk]:
    if "PRIVATE KEY" in text:
        raise InvalidInput(_SECRET)
    return [
        _as_jwk(
            x509.load_pem_x509_certificate(block[0].encode()).public_key()
            if block[1] == "CERTIFICATE"
            else load_pem_public_key(block[0].encode())
        )
        for block in _PEM.finditer(text)
    ]


def _as_jwk(key: object) -> Jwk:
    if isinstance(key, ec.EllipticCurvePublicKey):
        return ECAlgorithm.to_jwk(key, as_dict=True)
    if isinstance(key, ed25519.Ed25519PublicKey):
        return OKPAlgorithm.to_jwk(key, as_dict=True)
    if isinstance(key, rsa.RSAPublicKey) and key.key_size >= _LEAST_RSA_BITS:
        return RSAAlgorithm.to_jwk(key, as_dict=True)
    raise InvalidInput(f"Each key must be EC, Ed25519, or RSA of at least {_LEAST_RSA_BITS} bits.")
