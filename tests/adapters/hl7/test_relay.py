"""The relay as a real process, with the `hl7` package as its independent client."""

import socket
import ssl
import subprocess
from contextlib import ExitStack, suppress

import pytest
from hl7.client import MLLPClient
from typer.testing import CliRunner

from nearcase.adapters.hl7.relay import MOST_FRAME_BYTES
from nearcase.cli.main import app
from tests.support.certificates import self_signed
from tests.support.feeds import HER_RISK, Feed, admission, codes_in, report
from tests.support.live import NEARCASE
from tests.support.service import Service


@pytest.fixture
def relay(tmp_path):
    with ExitStack() as stack:

        def start(url, key, *options):
            (tmp_path / "key").write_text(f"{key}\r\n")
            arguments = ["mllp", "--to", str(url), "--key-file", tmp_path / "key", "--port", "0", *options]
            process = stack.enter_context(
                subprocess.Popen([NEARCASE, *arguments], stdout=subprocess.PIPE, text=True)
            )
            stack.callback(process.kill)
            return "127.0.0.1", int(process.stdout.readline().rpartition(":")[2])

        yield start


def test_a_message_is_acknowledged_only_once_the_server_has_stored_it(relay, sqlite_url, framingham_bundle):
    with Service(sqlite_url, framingham_bundle) as service:
        feed = Feed(service.http, service.key("steward")).watch()
        address = relay(service.http.base_url, feed.key)
        client = MLLPClient(*address)

        def send(text):
            return codes_in(client.send_message(text).decode())

        client.socket.sendall(b"\x0b" + admission(header="P|2.5|||NE|NE").encode() + b"\x1c\r")
        assert send(
            report(1, smoking=True, total_cholesterol=180, hdl=47, systolic_bp=124) + "NTE|2||" + "ü" * 70_000
        ) == ["AA"]
        assert feed.listed()["p"]["probability"] == pytest.approx(HER_RISK, abs=1e-4)
        assert send("junk") == ["AR"]
    assert send(admission()) == ["AR"]
    with suppress(ConnectionError):
        client.socket.sendall(b"\x0b" + admission().encode() + bytes(MOST_FRAME_BYTES))
    assert b"over the limit" in client.socket.recv(4096)
    client.close()


def test_only_an_allowed_sender_is_heard(relay, server, api):
    address = relay(server.http.base_url, api.key, "--allow", "127.0.0.2")
    for source, is_heard in (("127.0.0.2", True), ("127.0.0.1", False)):
        with socket.create_connection(address, 30, (source, 0)) as sender:
            assert is_answered(sender) is is_heard


def test_with_an_authority_only_its_clients_are_heard(relay, server, api, tmp_path):
    certificate, key = self_signed(tmp_path)
    address = relay(
        server.http.base_url, api.key, "--tls-cert", certificate, "--tls-key", key, "--client-ca", certificate
    )
    for has_certificate in (True, False):
        tls = ssl.create_default_context(cafile=certificate)
        if has_certificate:
            tls.load_cert_chain(certificate, key)
        with tls.wrap_socket(socket.create_connection(address, 30), server_hostname="127.0.0.1") as sender:
            assert is_answered(sender) is has_certificate


def is_answered(sender):
    with suppress(ConnectionError, ssl.SSLError):
        sender.sendall(b"\x0b" + admission().encode() + b"\x1c\r")
        return b"MSA|AA" in sender.recv(4096)
    return False


@pytest.mark.parametrize("options", [[], ["--allow", "0.0.0.0/0"]])
def test_it_listens_beyond_loopback_only_for_known_senders(options):
    arguments = ["mllp", "--to", "http://127.0.0.1:1", "--key-file", "none", "--host", "0.0.0.0", *options]
    assert "name the senders" in str(CliRunner().invoke(app, arguments).exception)
