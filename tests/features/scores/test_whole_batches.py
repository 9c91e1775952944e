"""A batch is stored whole or not at all, whatever happens while it is scored."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from sqlalchemy import exc

from nearcase.features.scores.queries import holds_patient
from nearcase.runtime.jobs import JobKind
from tests.support.bundles import as_csv, swiss_rows
from tests.support.jobs import run_job
from tests.support.live import LiveServer, eventually
from tests.support.races import meanwhile, on_every_engine
from tests.support.service import HEART, MILD, SEVERE, WORSE, Service, answered, refused

BATCH = f"{HEART}/scores/batch"
ROWS = [{"patient_id": f"zq-{number}.", **WORSE} for number in range(1200)]
KEYS = pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "1"}], ids=["unkeyed", "keyed"])


@contextmanager
def held_halfway(service, steward, rows=ROWS, headers=None):
    """Sends a batch, and holds it once it is scored and not yet stored. Yields its future response."""
    held, go = threading.Event(), threading.Event()
    with (
        meanwhile("SELECT open_batches.erased", lambda: (held.set(), go.wait(60))),
        ThreadPoolExecutor(1) as thread,
    ):
        sending = thread.submit(steward.post, BATCH, content=as_csv(rows), headers=headers)
        try:
            assert held.wait(60)
            yield sending
        finally:
            go.set()


def check_unseen(steward):
    assert steward.worklist()["items"] == []
    assert steward.worklist()["stale"] is False
    for what in ("scores", "trend"):
        refused(steward.of_patient("zq-0.", what), 404)
    refused(steward.post("/v1/patients/zq-0./merge", json={"into": "other"}), 404)
    assert "score" not in {entry["action"] for entry in answered(steward.get("/v1/audit"))["items"]}


def check_cleared(service):
    eventually(lambda: service.count("open_batches") == 0)
    assert "zq-" not in service.dump()


@KEYS
def test_a_503_has_stored_nothing_and_says_so(service, steward, headers):
    def disk_fills(_connection, _cursor, statement, parameters, *_):
        if "INSERT" in statement and "zq-1199." in str(parameters):
            raise exc.OperationalError(statement, None, sqlite3.OperationalError())

    with on_every_engine("before_cursor_execute", disk_fills):
        response = steward.post(BATCH, content=as_csv(ROWS), headers=headers)
    check_unseen(steward)
    assert "stored nothing" in refused(response, 503)["detail"]
    check_cleared(service)
    answered(steward.post(BATCH, content=as_csv(ROWS), headers=headers))
    assert [len(steward.history(f"zq-{number}.")) for number in (0, 1199)] == [1, 1]


def test_a_connection_lost_at_the_last_commit_is_not_said_to_have_stored_nothing(
    new_postgresql_url, heart_bundle
):
    def cut_off(connection, _cursor, statement, *_):
        if statement.startswith("INSERT INTO scores"):
            connection.exec_driver_sql("SELECT pg_terminate_backend(pg_backend_pid())")

    with Service(new_postgresql_url(), heart_bundle) as service:
        with on_every_engine("after_cursor_execute", cut_off):
            response = service.client("scorer").post(BATCH, content=as_csv(ROWS[:2]))
        assert "either the whole batch is stored or none" in refused(response, 503)["detail"]


def test_a_kill_leaves_nothing_to_see_and_the_next_server_clears_the_rest(
    database_url, heart_bundle, tmp_path
):
    with Service(database_url, heart_bundle) as service:
        steward = service.client("steward")
        with LiveServer(tmp_path, "--database", database_url) as server, ThreadPoolExecutor(1) as thread:
            sending = thread.submit(server.client(steward.key).post, BATCH, content=as_csv(ROWS * 8))
            eventually(lambda: service.database.read(holds_patient, "north", ["zq-1."]))
            server.kill()
            with pytest.raises(httpx.TransportError):
                sending.result()
        check_unseen(steward)
        assert steward.delete("/v1/patients/zq-1.").status_code == 204
        assert "zq-1." not in service.dump()
        run_job(service, JobKind.CLOSE_BATCH)
        check_cleared(service)


def test_a_batch_under_way_is_unseen_and_holds_up_no_single_score(service, steward):
    with held_halfway(service, steward) as sending:
        check_unseen(steward)
        single = steward.score(MILD, "zq-0.", "2025-01-01")
        assert steward.history("zq-0.") == [single]
        assert [item["direction"] for item in steward.worklist()["items"]] == ["insufficient_data"]
    assert steward.history("zq-0.") == [single, answered(sending.result())["results"][0]]
    assert [item["direction"] for item in steward.worklist(search="zq-0.")["items"]] == ["rising"]


def test_a_batch_that_another_server_gave_up_is_never_published(service, steward):
    with held_halfway(service, steward) as sending:
        run_job(service, JobKind.CLOSE_BATCH)
    assert "stored nothing" in refused(sending.result(), 503)["detail"]
    check_unseen(steward), check_cleared(service)


@KEYS
def test_a_patient_erased_meanwhile_is_neither_written_back_nor_used(service, steward, headers):
    remembered = [{"patient_id": f"s{number}", **row} for number, row in enumerate(swiss_rows()[:30])]
    answered(steward.upload([remembered[0] | {"patient_id": "secret"}, *remembered[1:]]), 201)
    with_them = steward.score(WORSE)["probability"]
    theirs = {"patient_id": "secret", **SEVERE}
    rows = [theirs, *ROWS, theirs | {"age": "x"}, theirs]
    with held_halfway(service, steward, rows, headers | {"Accept": "text/csv"}) as sending:
        assert steward.delete("/v1/patients/secret").status_code == 204
    lines = sending.result().text.splitlines()[1:]
    assert ["was erased" in line for line in lines] == [True, *[False] * len(ROWS), True, True]
    assert "secret" not in service.dump()
    assert service.count("scores") == 1 + len(ROWS)
    without_them = steward.score(WORSE)["probability"]
    assert without_them != with_them
    assert {steward.history(f"zq-{number}.")[0]["probability"] for number in (0, 1199)} == {without_them}


@pytest.mark.parametrize("patient_id", ["zq-0.", "zq-599."])
def test_a_kept_reply_is_replayed_until_a_patient_in_it_is_erased(service, steward, patient_id):
    once = {"content": as_csv(ROWS[:600]), "headers": {"Idempotency-Key": "1"}}
    assert answered(steward.post(BATCH, **once)) == answered(steward.post(BATCH, **once))
    entries = answered(steward.get("/v1/audit", params={"patient_id": patient_id}))["items"]
    assert [entry["action"] for entry in entries] == ["replay", "score"]
    assert steward.delete(f"/v1/patients/{patient_id}").status_code == 204
    refused(steward.post(BATCH, **once), 410)
    assert patient_id not in service.dump()


def test_merges_and_erasures_meanwhile_reach_every_row(service, steward):
    for name in ("zq-0.", "zq-1.", "zq-1199."):
        steward.score(MILD, name, "2025-01-01")
    answered(steward.post("/v1/patients/zq-1./merge", json={"into": "former"}))
    with held_halfway(service, steward) as sending:
        for name in ("zq-0.", "zq-1199."):
            answered(steward.post(f"/v1/patients/{name}/merge", json={"into": "kept"}))
        assert answered(steward.post("/v1/patients/zq-1./unmerge"))["scores"] == 1
        assert steward.delete("/v1/patients/zq-2.").status_code == 204
        steward.worklist()
    results = answered(sending.result())["results"]
    assert [number for number, one in enumerate(results) if "error" in one] == [2]
    assert "zq-2." not in service.dump()
    assert [len(steward.history(name)) for name in ("kept", "zq-1.")] == [4, 2]
    for name in ("kept", "zq-1."):
        assert [item["direction"] for item in steward.worklist(search=name)["items"]] == ["rising"]
