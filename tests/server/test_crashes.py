import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from sqlalchemy import select

from nearcase.features.receipts.tables import scores
from tests.support.bundles import as_csv, swiss_rows
from tests.support.live import LiveServer, eventually
from tests.support.service import HEART, MILD, answered

UPLOAD_ROWS = 400


def keep_sending(send):
    """Until the server has gone."""
    with suppress(httpx.TransportError):
        for number in range(100_000):
            send(number)


def stored_ids(service):
    with service.database.reading() as connection:
        return set(connection.scalars(select(scores.c.id)))


def test_sigkill_loses_no_answered_score_and_leaves_no_half_upload(service, tmp_path):
    key, answered_ids, answered_versions = service.key("steward"), [], []
    rows = (swiss_rows() * 4)[:UPLOAD_ROWS]

    def upload(number):
        named = [{"patient_id": f"{number}-{position}", **row} for position, row in enumerate(rows)]
        uploaded = answered(steward.upload(named, confirm=True, alike="different"), 201)
        answered_versions.append(uploaded["memory_version"])

    with LiveServer(tmp_path, "--database", service.url) as server, ThreadPoolExecutor(9) as threads:
        steward = server.client(key)
        senders = [threads.submit(keep_sending, upload)]
        senders += [
            threads.submit(keep_sending, lambda _: answered_ids.append(steward.score(MILD, "p")["id"]))
            for _ in range(8)
        ]
        try:
            eventually(
                lambda: (len(answered_versions) >= 2 and len(answered_ids) >= 200) or senders[0].done()
            )
        finally:
            server.kill()
        for sender in senders:
            sender.result()

    assert set(answered_ids) <= stored_ids(service)
    memory = answered(service.client("steward").get(f"{HEART}/memory"))
    assert memory["memory_version"] >= answered_versions[-1]
    assert [one["rows"] for one in memory["versions"]] == [
        UPLOAD_ROWS * number for number in range(memory["memory_version"] + 1)
    ]
    assert service.count("samples") == UPLOAD_ROWS * memory["memory_version"]


def test_an_upload_that_fails_at_its_last_write_leaves_nothing(service, steward):
    steward.score()
    with service.database.writing() as connection:
        connection.exec_driver_sql("CREATE UNIQUE INDEX one_entry_a_key ON audit (key_id)")
    assert steward.upload(swiss_rows()[:30]).status_code == 500
    with service.database.writing() as connection:
        connection.exec_driver_sql("DROP INDEX one_entry_a_key")
    assert service.count("samples") == service.count("memory_versions") == 0
    assert steward.score()["model"]["memory_version"] == 0


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_sigterm_lets_a_request_under_way_finish(service, tmp_path):
    started, table = threading.Event(), as_csv([MILD] * 50)

    def slowly():
        yield table[:20]
        started.set()
        eventually(lambda: "Waiting for connections to close" in server.log)
        yield table[20:]

    with LiveServer(tmp_path, "--database", service.url) as server, ThreadPoolExecutor(1) as thread:
        scorer = server.client(service.key("scorer"))
        scorer.score()
        response = thread.submit(scorer.post, f"{HEART}/scores/batch", content=slowly())
        started.wait(30)
        server.http.get("/healthz")
        server.process.terminate()
        results = answered(response.result())["results"]
        server.process.wait(30)
    assert {score["id"] for score in results} <= stored_ids(service)
    assert len(results) == 50
