from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from nearcase.domain.errors import Unavailable
from nearcase.runtime.database.connections import ConnectionLost, Database
from nearcase.runtime.database.watchdog import Watchdog
from tests.support.live import eventually
from tests.support.proxy import Proxy
from tests.support.service import HEART, MILD, Client, Service, answered, refused

CASE = {"features": MILD, "patient_id": "p"}


@pytest.fixture
def proxied(new_postgresql_url, heart_bundle):
    """A proxy, a server that reaches its database through it, and a key's client."""
    with Service(url := new_postgresql_url(), heart_bundle) as direct:
        key = direct.key("steward")
    with Proxy(url) as proxy, Service(proxy.url) as service:
        steward = Client(service.http, key)
        steward.score()
        yield proxy, service, steward


def test_every_request_is_told_and_service_resumes(proxied):
    proxy, service, steward = proxied
    requests = [
        lambda: service.http.get("/readyz"),
        lambda: steward.get(f"{HEART}/worklist"),
        lambda: steward.post(f"{HEART}/scores", json=CASE),
        lambda: steward.post(f"{HEART}/scores/batch", json={"cases": [CASE]}),
    ]
    proxy.hang()
    with ThreadPoolExecutor(40) as threads:
        for response in threads.map(lambda send: send(), requests * 10, timeout=45):
            assert "database" in refused(response, 503)["detail"]
    assert service.http.get("/healthz").status_code == 200
    proxy.hangs_new_connections = False
    eventually(lambda: service.http.get("/readyz").status_code == 200)
    assert [steward.score(MILD, "p")] == steward.history("p")


def test_a_commit_whose_answer_is_lost_is_said_to_be_in_doubt_and_its_key_settles_it(proxied):
    proxy, _, steward = proxied
    keyed = {"json": CASE | {"patient_id": "in-doubt"}, "headers": {"Idempotency-Key": "k"}}
    # Only the commit holds the receipt.
    proxy.deaf_after = b"features_as_sent"
    assert "may or may not" in refused(steward.post(f"{HEART}/scores", **keyed), 503)["detail"]
    assert steward.history("in-doubt") == [answered(steward.post(f"{HEART}/scores", **keyed), 201)]


def test_slow_work_is_left_alone_and_a_lost_transaction_gives_up_its_locks(new_postgresql_url):
    def slow_statement():
        with database.reading() as connection:
            return connection.exec_driver_sql("SELECT 1 FROM pg_sleep(11)").scalar()

    url = new_postgresql_url()
    with (
        Proxy(url) as proxy,
        Database(proxy.url) as database,
        closing(Watchdog(database)),
        ThreadPoolExecutor(1) as thread,
        psycopg.connect(url, autocommit=True) as other,
    ):
        slow = thread.submit(slow_statement)
        proxy.deaf_after = b"pg_advisory_xact_lock"
        with database.reading() as pausing:
            with pytest.raises(Unavailable) as lost, database.writing() as connection:
                connection.exec_driver_sql("SELECT pg_advisory_xact_lock(1)")
            assert lost.type is ConnectionLost
            assert pausing.exec_driver_sql("SELECT 2").scalar() == 2
        eventually(lambda: other.execute("SELECT pg_try_advisory_lock(1)").fetchone()[0])
        assert slow.result() == 1
