import os
import resource
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest

from tests.support.live import LiveServer, eventually
from tests.support.service import HEART, MILD, Service, refused


def check_refusal_and_recovery(service, http, scorer, outage):
    first = scorer.score(MILD, "p")
    assert http.get("/readyz").status_code == 200
    with outage:
        response = scorer.post(f"{HEART}/scores", json={"features": MILD, "patient_id": "p"})
        assert "database" in refused(response, 503)["detail"]
        assert int(response.headers["retry-after"]) > 0
        assert (http.get("/readyz").status_code, http.get("/healthz").status_code) == (503, 200)
    eventually(lambda: http.get("/readyz").status_code == 200)
    second = scorer.score(MILD, "p")
    assert scorer.history("p") == [first, second]
    assert service.count("scores") == 2


def test_a_locked_file(sqlite_url, heart_bundle):
    @contextmanager
    def locked():
        with closing(sqlite3.connect(service.database.url.database, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    with Service(sqlite_url, heart_bundle) as service:
        check_refusal_and_recovery(service, service.http, service.client("scorer"), locked())


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit another process's files")
def test_a_full_disk_under_both_the_database_and_the_log(sqlite_url, heart_bundle, tmp_path):
    @contextmanager
    def full():
        before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, before[1]))
        yield
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)

    with (
        Service(sqlite_url, heart_bundle) as service,
        LiveServer(tmp_path, "--database", sqlite_url) as server,
    ):
        check_refusal_and_recovery(service, server.http, server.client(service.key("scorer")), full())


def test_a_postgresql_that_goes_away(new_postgresql_url, heart_bundle):
    @contextmanager
    def gone():
        name = service.database.url.database
        with psycopg.connect(os.environ["TEST_POSTGRESQL"], autocommit=True) as server:
            server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
            server.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name]
            )
            yield
            server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        service.database.close()

    with Service(new_postgresql_url(), heart_bundle) as service:
        check_refusal_and_recovery(service, service.http, service.client("scorer"), gone())


@pytest.mark.parametrize(
    ("route", "bound", "body"),
    [
        ("scores", "max_waiting_requests", {"features": MILD}),
        ("scores/batch", "max_waiting_tables", {"cases": [{"features": MILD}] * 400}),
    ],
)
def test_a_site_past_its_bound_is_told_to_wait_while_others_are_served(
    route, bound, body, sqlite_url, heart_bundle
):
    release = threading.Event()

    def stalled():
        yield b"{"
        release.wait(60)

    with Service(sqlite_url, heart_bundle, **{bound: 1}) as service, ThreadPoolExecutor(1) as thread:
        path, busy, other = f"{HEART}/{route}", service.client("scorer"), service.client("scorer", "south")
        other.score()
        waiting = thread.submit(busy.post, path, content=stalled())
        try:
            runtime = service.app.state.runtime
            eventually(lambda: runtime.requests.waiting["north"] or runtime.tables.waiting["north"])
            response = busy.post(path, json=body)
            assert "limit" in refused(response, 429)["detail"]
            assert int(response.headers["retry-after"]) > 0
            assert other.post(path, json=body).is_success
        finally:
            release.set()
        assert waiting.result().status_code == 422
        assert busy.post(path, json=body).is_success
