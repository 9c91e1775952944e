import shutil
import stat
import subprocess

import pytest
from typer.testing import CliRunner

from nearcase.cli.main import app
from nearcase.domain.errors import Conflict, InvalidInput, NotFound
from tests.support.bundles import swiss_rows, train_demo
from tests.support.service import HEART, MILD, WORSE, Client, Service, answered, refused


def run(url, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--database", url], catch_exceptions=False).stdout


def test_a_key_works_as_soon_as_it_is_printed_and_until_it_is_revoked(service):
    key = run(
        service.url,
        "keys",
        "add",
        "--role",
        "scorer",
        "--site",
        "west",
        "--label",
        "ward 3",
        "--expires",
        "90d",
    ).strip()
    scorer = Client(service.http, key)
    scorer.score()
    _, listed = run(service.url, "keys", "list").splitlines()
    key_id, *described = listed.split()
    assert (described[:3], described[-2:]) == (["scorer", "west", "active"], ["ward", "3"])
    assert key not in listed
    run(service.url, "keys", "revoke", key_id)
    refused(scorer.get(HEART), 401)
    assert "revoked" in run(service.url, "keys", "list")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--role scorer", "--site"),
        ("--role admin --site north", "no site"),
        ("--role scorer --site a/b", "name"),
        ("--role admin --expires soon", "90d"),
        ("--role admin --expires 2001-01-01", "passed"),
    ],
)
def test_a_key_that_makes_no_sense_is_refused(sqlite_url, arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        run(sqlite_url, "keys", "add", *arguments.split())
    assert len(run(sqlite_url, "keys", "list").splitlines()) == 1


def test_sites_are_added_configured_and_listed(database_url):
    run(database_url, "sites", "add", "north")
    run(database_url, "sites", "set", "north", "--patient-id-system", "urn:oid:1.2.3")
    assert run(database_url, "sites", "list").splitlines()[1].split() == ["north", "urn:oid:1.2.3", "-"]
    with pytest.raises(NotFound):
        run(database_url, "sites", "set", "nort", "--patient-id-system", "")


def test_a_later_version_waits_until_it_is_activated(service, steward, tmp_path):
    first = steward.score()["model"]["version"]
    *_, name, version = run(service.url, "models", "add", train_demo("heart", tmp_path, rows=150)).split()
    assert steward.score()["model"]["version"] == first
    run(service.url, "models", "activate", name, version)
    assert steward.score()["model"]["version"] == version
    assert [line.split()[-1] for line in run(service.url, "models", "list").splitlines()[1:]] == [
        "-",
        "active",
    ]


def test_a_backup_taken_while_serving_restores_to_the_same_service(service, steward, tmp_path, request):
    answered(steward.upload(swiss_rows()[:40]), 201)
    score, backup = steward.score(WORSE, "p"), tmp_path / "backup"
    run(service.url, "db", "backup", backup)
    steward.score(MILD, "p")
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    with pytest.raises(Conflict, match="exists"):
        run(service.url, "db", "backup", backup)

    if service.database.is_sqlite:
        restored = f"sqlite:///{shutil.copy(backup, tmp_path / 'restored.db')}"
    else:
        restored = request.getfixturevalue("new_postgresql_url")()
        subprocess.run(["pg_restore", "--no-owner", "--dbname", restored, backup], check=True)
    with Service(restored) as again:
        there = Client(again.http, steward.key)
        assert there.history("p") == [score]
        assert there.score(WORSE)["probability"] == score["probability"]


def test_a_backup_of_a_mistyped_path_is_refused_and_not_empty(sqlite_url, tmp_path):
    with pytest.raises(NotFound, match="no database"):
        run(sqlite_url, "db", "backup", tmp_path / "backup")
    assert list(tmp_path.iterdir()) == []
