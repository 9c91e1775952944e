import json
import os
import socket
import sqlite3
import zipfile

import psycopg
import pytest
from sqlalchemy import make_url

from nearcase.cli.database import upgrade_database
from nearcase.domain.errors import NearcaseError
from tests.support.certificates import self_signed
from tests.support.live import LiveServer, nearcase
from tests.support.service import Service, refused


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


def test_a_certificate_needs_its_key(sqlite_url, tmp_path):
    assert "private key" in refusal("--database", sqlite_url, "--tls-cert", self_signed(tmp_path)[0])


def test_a_mistyped_path_is_named_and_is_not_ready_until_it_has_a_model(heart_bundle, tmp_path, capsys):
    url = f"sqlite:///{tmp_path}/naercase.db"
    upgrade_database(url)
    assert "no database at" in (said := capsys.readouterr().err)
    assert "naercase.db" in said
    upgrade_database(url)
    assert capsys.readouterr().err == ""
    with Service(url) as service:
        assert "no model" in refused(service.http.get("/readyz"), 503)["detail"]
        service.register(heart_bundle)
        assert service.http.get("/readyz").status_code == 200


def test_an_old_sqlite_is_named(sqlite_url, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(NearcaseError, match=r"needs 3\.35 or later"):
        upgrade_database(sqlite_url)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_postgresql_in_another_encoding_is_refused(new_postgresql_url, encoding):
    name = make_url(url := new_postgresql_url()).database
    with psycopg.connect(os.environ["TEST_POSTGRESQL"], autocommit=True) as server:
        server.execute(f"DROP DATABASE {name}")
        server.execute(f"CREATE DATABASE {name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
    with pytest.raises(NearcaseError, match=f"{encoding}, and nearcase needs UTF8"):
        upgrade_database(url)


@pytest.mark.parametrize("lacks", ["CREATE", "ALL", "the tables"])
def test_a_role_that_may_not_make_or_read_the_tables_is_told_so(new_postgresql_url, lacks):
    with psycopg.connect(url := new_postgresql_url(), autocommit=True) as owner:
        if lacks == "the tables":
            upgrade_database(url)
        else:
            owner.execute(f"REVOKE {lacks} ON SCHEMA public FROM PUBLIC")
    # Every PostgreSQL has this role, which owns nothing.
    as_another = make_url(url).update_query_dict({"options": "-c role=pg_read_all_settings"})
    with pytest.raises(NearcaseError, match="role may not create"):
        upgrade_database(as_another.render_as_string(hide_password=False))


def test_several_workers_get_the_options_of_the_command_line(sqlite_url, tmp_path):
    key = nearcase("keys", "add", "--role", "steward", "--site", "north", "--database", sqlite_url).stdout
    with LiveServer(tmp_path, "--database", sqlite_url, "--workers", 2, "--behind-tls-proxy") as server:
        signed_in = server.http.post("/console/", data={"key": key.strip()})
        assert "Secure" in signed_in.headers["set-cookie"]
    assert server.process.returncode == 0
