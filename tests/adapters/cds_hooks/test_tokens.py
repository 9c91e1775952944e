import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import jwt
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from jwt.algorithms import ECAlgorithm
from typer.testing import CliRunner

from nearcase.cli.main import app
from nearcase.domain.errors import Conflict, InvalidInput, NotFound
from nearcase.features.access.issuers import add_issuer, remove_issuer
from tests.support.records import (
    PATIENT_ID,
    card,
    findings_for_risk,
    hook_call,
    open_chart,
    outcome,
    patient,
)
from tests.support.service import Client, Service, answered, days_ago, operate

ISSUER, PUBLIC_URL = "https://ehr.example/", "https://cds.example/risk"
AUDIENCE = f"{PUBLIC_URL}/cds-services/risk"
KEY, OTHER_KEY = (ec.generate_private_key(ec.SECP384R1()) for _ in range(2))
JWKS = json.dumps({"keys": [ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "k1"}]}).encode()


def pem(key):
    return key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def token(key=KEY, algorithm="ES384", header=None, **changes):
    now = int(time.time())
    claims = {
        "iss": ISSUER,
        "aud": AUDIENCE,
        "exp": now + 300,
        "iat": now,
        "jti": str(uuid.uuid4()),
    } | changes
    payload = json.dumps({name: value for name, value in claims.items() if value is not None}).encode()
    return jwt.PyJWS().encode(payload, key, algorithm, {"kid": "k1", **(header or {})})


def present(service, bearer, **arguments):
    call = hook_call(service.http, [patient(), *findings_for_risk(170, days_ago(30))], "risk")
    return open_chart(Client(service.http, bearer), call, "risk", **arguments)


def trusting(url, risk_bundle):
    return Service(url, risk_bundle, public_url=f"{PUBLIC_URL}/")


@pytest.fixture(scope="module")
def _hospital(tmp_path_factory, risk_bundle):
    with trusting(f"sqlite:///{tmp_path_factory.mktemp('tokens')}/db", risk_bundle) as service:
        service.key("scorer", "north")
        yield service


@pytest.fixture
def hospital(_hospital):
    operate(_hospital.database, add_issuer, ISSUER, "north", JWKS)
    return _hospital


def test_a_token_scores_for_its_issuers_site_and_opens_nothing_else(hospital):
    shown = card(present(hospital, token(aud=[AUDIENCE], header={"jku": "https://ehr.example/keys"})))
    assert shown["links"][0]["url"] == f"{PUBLIC_URL}/console/models/risk/patient?id={PATIENT_ID}"
    entries = answered(hospital.client("steward", "north").get("/v1/audit"))["items"]
    assert {(ISSUER, "score"), ("operator", "add_issuer")} <= {
        (one["key_id"], one["action"]) for one in entries
    }
    assert hospital.client("scorer", "south").of_patient(PATIENT_ID, "trend", "risk").status_code == 404
    assert Client(hospital.http, token(aud=f"{PUBLIC_URL}/v1/models")).get("/v1/models").status_code == 401


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"aud": f"{PUBLIC_URL}/cds-services"}, "aud must be exactly"),
        ({"aud": f"{AUDIENCE}/"}, "aud must be exactly"),
        ({"exp": int(time.time()) - 1}, "expired"),
        ({"exp": 10**30}, "over 24 hours"),
        ({"exp": "soon"}, "malformed"),
        ({"iat": int(time.time()) + 7200}, "not valid yet"),
        ({"jti": 7}, "malformed"),
        *(({claim: None}, "needs the claims") for claim in ("iss", "aud", "exp", "iat", "jti")),
        ({"iss": [ISSUER]}, "needs the claims"),
        ({"iss": "https://other.example/"}, "not registered"),
        ({"key": OTHER_KEY}, "No registered key"),
        (
            {"key": OTHER_KEY, "header": {"jwk": ECAlgorithm.to_jwk(OTHER_KEY.public_key(), True)}},
            "No registered",
        ),
        ({"key": ec.generate_private_key(ec.SECP256R1()), "algorithm": "ES256"}, "No registered key"),
        ({"key": ed25519.Ed25519PrivateKey.generate(), "algorithm": "EdDSA"}, "No registered key"),
        ({"header": {"kid": "k2"}}, "No registered key"),
        ({"key": None, "algorithm": "none"}, "must be signed with"),
        ({"key": "s" * 48, "algorithm": "HS384"}, "must be signed with"),
    ],
)
def test_a_faulty_token_is_refused_with_the_cause(hospital, faults, cause):
    response = present(hospital, token(**faults))
    assert cause in outcome(response, 401)
    assert response.headers["www-authenticate"] == "Bearer"


def test_the_audience_never_comes_from_the_host_header(hospital, server):
    forged = token(aud="http://other.example/cds-services/risk")
    assert "aud" in outcome(present(hospital, forged, headers={"Host": "other.example"}), 401)
    assert "NEARCASE_PUBLIC_URL" in outcome(present(server, forged, headers={"Host": "other.example"}), 401)
    assert "readable JWT" in outcome(present(hospital, "a.b.c"), 401)


def test_a_token_works_once_across_servers_and_restarts(database_url, risk_bundle):
    once = token()
    with trusting(database_url, risk_bundle) as first, trusting(database_url, risk_bundle) as second:
        first.key("scorer", "north")
        operate(first.database, add_issuer, ISSUER, "north", JWKS)
        with ThreadPoolExecutor(4) as pool:
            statuses = pool.map(lambda one: present(one, once).status_code, [first, second] * 2)
        assert sorted(statuses) == [200, 401, 401, 401]
    with trusting(database_url, risk_bundle) as restarted:
        card(present(restarted, token()))
        assert "used before" in outcome(present(restarted, once), 401)


def test_new_keys_and_removal_hold_from_the_next_request(hospital):
    card(present(hospital, token()))
    signer, edwards = rsa.generate_private_key(65537, 2048), ed25519.Ed25519PrivateKey.generate()
    operate(
        hospital.database, add_issuer, ISSUER, "north", (pem(edwards) + pem(signer)).replace(b"\n", b"\r\n")
    )
    outcome(present(hospital, token()), 401)
    card(present(hospital, token(signer, "RS384")))
    card(present(hospital, token(edwards, "EdDSA")))
    operate(hospital.database, remove_issuer, ISSUER)
    assert "not registered" in outcome(present(hospital, token(signer, "RS384")), 401)


@pytest.mark.parametrize(
    ("key_file", "cause"),
    [
        (ECAlgorithm.to_jwk(KEY).encode(), "private or shared"),
        (b'{"keys": [{"kty": "oct", "k": "AAAA"}]}', "private or shared"),
        (
            KEY.private_bytes(
                serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            ),
            "private or shared",
        ),
        (pem(rsa.generate_private_key(65537, 1024)), "at least 2048 bits"),
        (JWKS.replace(b'"kid"', b'"use": "enc", "kid"'), "not a JWK Set"),
        (b'{"keys": [3]}', "not a JWK Set"),
        (b'{"kty": "oct"}', "not a JWK Set"),
        (JWKS[:-9], "not a JWK Set"),
        (b"", "not a JWK Set"),
    ],
    ids=range(9),
)
def test_only_sound_public_keys_are_registered(hospital, key_file, cause):
    with pytest.raises(InvalidInput, match=cause):
        operate(hospital.database, add_issuer, "https://new.example", "north", key_file)


def test_a_certificate_gives_its_key(hospital):
    name, now = x509.Name.from_rfc4514_string("CN=ehr.example"), datetime.now(UTC)
    certificate = x509.CertificateBuilder(name, name, OTHER_KEY.public_key(), 1, now, now).sign(
        OTHER_KEY, hashes.SHA384()
    )
    operate(
        hospital.database, add_issuer, ISSUER, "north", certificate.public_bytes(serialization.Encoding.PEM)
    )
    card(present(hospital, token(OTHER_KEY)))


def test_an_issuer_speaks_for_one_existing_site(hospital):
    hospital.key("scorer", "south")
    with pytest.raises(Conflict, match="north"):
        operate(hospital.database, add_issuer, ISSUER, "south", JWKS)
    with pytest.raises(NotFound):
        operate(hospital.database, add_issuer, "https://new.example", "nowhere", JWKS)


def test_the_commands_add_list_and_remove(hospital, tmp_path):
    def issuers(*arguments):
        result = CliRunner().invoke(app, ["issuers", *map(str, arguments), "--database", hospital.url])
        assert result.exit_code == 0, result.output
        return result.stdout

    (tmp_path / "keys.json").write_text(JWKS.decode(), encoding="utf-16")
    issuers("add", "urn:second", tmp_path / "keys.json", "--site", "north")
    issuers("remove", ISSUER)
    for tenant in ("a", "b"):
        issuers("add", "urn:third", tmp_path / "keys.json", "--site", "north", "--tenant", tenant)
    issuers("remove", "urn:third", "--tenant", "a")
    assert issuers("list").split()[4:] == ["urn:second", "north", "k1", "-", "urn:third", "north", "k1", "b"]


def test_each_tenant_has_its_own_site_and_any_other_has_none(database_url, risk_bundle):
    with trusting(database_url, risk_bundle) as service:
        north, south = (service.client("steward", site) for site in ("north", "south"))
        operate(service.database, add_issuer, ISSUER, "north", JWKS)
        card(present(service, token(tenant="anyone")))
        with pytest.raises(Conflict, match="first add it again"):
            operate(service.database, add_issuer, ISSUER, "south", JWKS, "b")
        operate(service.database, add_issuer, ISSUER, "north", JWKS, "a")
        operate(service.database, add_issuer, ISSUER, "south", JWKS, "b")
        assert south.of_patient(PATIENT_ID, "trend", "risk").status_code == 404
        cards = {card(present(service, token(tenant=tenant)))["uuid"].replace("-", "") for tenant in "ab"}
        assert cards == {
            score["id"]
            for site in (north, south)
            for score in answered(site.of_patient(PATIENT_ID, "scores", "risk"))["items"]
        }
        for tenant in (None, "", "anyone", "A", ["a"], {"a": 1}, 0):
            assert "tenant is absent or not registered" in outcome(
                present(service, token(tenant=tenant)), 401
            )
        for site, tenant in (("north", None), ("north", "b")):
            with pytest.raises(Conflict):
                operate(service.database, add_issuer, ISSUER, site, JWKS, tenant)
        operate(service.database, remove_issuer, ISSUER, "b")
        outcome(present(service, token(tenant="b")), 401)
        card(present(service, token(tenant="a")))
        operate(service.database, remove_issuer, ISSUER, "a")
        assert "issuer is not registered" in outcome(present(service, token(tenant="a")), 401)


def test_feedback_takes_a_token_for_its_own_address_or_its_services(hospital):
    response = {"card": card(present(hospital, token()))["uuid"], "outcome": "overridden"}
    sent = {"feedback": [response | {"outcomeTimestamp": "2024-05-01T09:00:00Z"}]}
    statuses = [
        Client(hospital.http, token(aud=audience)).post("/cds-services/risk/feedback", json=sent).status_code
        for audience in (f"{AUDIENCE}/feedback", AUDIENCE, f"{PUBLIC_URL}/cds-services/other/feedback")
    ]
    assert statuses == [200, 200, 401]
    outcome(present(hospital, token(aud=f"{AUDIENCE}/feedback")), 401)
