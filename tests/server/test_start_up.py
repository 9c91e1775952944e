import ipaddress
import json
import socket
import ssl
import zipfile
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.live import LiveServer, nearcase


def refusal(*arguments):
    result = nearcase("serve", "--port", "0", *arguments, check=False)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_a_corrupt_or_newer_bundle_stops_start_up_with_a_plain_message(heart_bundle, sqlite_url, tmp_path):
    corrupt, newer = tmp_path / "corrupt.nearcase", tmp_path / "future.nearcase"
    corrupt.write_bytes(heart_bundle.read_bytes()[:-500])
    with zipfile.ZipFile(heart_bundle) as source, zipfile.ZipFile(newer, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(
                name, json.dumps(json.loads(data) | {"format": 999}) if name == "manifest.json" else data
            )
    assert "corrupt.nearcase" in refusal("--database", sqlite_url, "--model", corrupt)
    assert "newer" in refusal("--database", sqlite_url, "--model", newer)


def test_an_address_beyond_loopback_needs_tls(sqlite_url):
    assert "--behind-tls-proxy" in refusal("--database", sqlite_url, "--host", "0.0.0.0")


def test_a_port_in_use_is_named(sqlite_url):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal("--database", sqlite_url, "--port", taken.getsockname()[1])


def test_it_serves_tls_itself(sqlite_url, tmp_path):
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (cert_file := tmp_path / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (key_file := tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    assert "private key" in refusal("--database", sqlite_url, "--tls-cert", cert_file)
    arguments = ("--database", sqlite_url, "--tls-cert", cert_file, "--tls-key", key_file)
    with LiveServer(tmp_path, *arguments, verify=ssl.create_default_context(cafile=cert_file)) as server:
        assert server.url.startswith("https://")
        assert server.http.get("/healthz").status_code == 200


def test_several_workers_get_the_options_of_the_command_line(sqlite_url, tmp_path):
    key = nearcase("keys", "add", "--role", "steward", "--site", "north", "--database", sqlite_url).stdout
    with LiveServer(tmp_path, "--database", sqlite_url, "--workers", 2, "--behind-tls-proxy") as server:
        signed_in = server.http.post("/console/", data={"key": key.strip()})
        assert "Secure" in signed_in.headers["set-cookie"]
    assert server.process.returncode == 0
