"""Work that never ends stands in for long work, so that an answer proves that it did not wait."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from fastapi import Request

from nearcase.features.access.admission import Scorer
from nearcase.runtime.http.admission import run_for_page
from tests.support.live import eventually
from tests.support.service import HEART, MILD, answered


@contextmanager
def holding(service, asked):
    """Each client in `asked` has a request under way, whose work of that kind ends with the block."""
    assert service.http.get("/healthz").is_success
    release, runtime = threading.Event(), service.app.state.runtime

    @service.app.get("/hold/{kind}")
    async def hold(context: Scorer, request: Request, kind: str):
        def with_a_connection():
            with runtime.database.reading():
                release.wait()

        if kind == "read":
            await context.read(lambda _: release.wait())
        else:
            await (
                context.run_long(with_a_connection) if kind == "long" else run_for_page(request, release.wait)
            )

    with ThreadPoolExecutor(len(asked)) as threads:
        try:
            sent = [threads.submit(client.get, f"/hold/{kind}") for client, kind in asked]
            eventually(lambda: sum(lane.under_way for lane in runtime.lanes) >= len(asked))
            yield
        finally:
            release.set()
        assert {one.result().status_code for one in sent} == {200}


def test_one_sites_long_work_leaves_threads_for_another_site(service, steward):
    south = service.client("steward", "south")
    with holding(service, [(steward, kind) for kind in ("read", "long", "page")] * 12):
        south.score(MILD, "p")
        assert (
            len(south.trend("p")["points"]) == len(south.worklist()["items"]) == len(south.batch([MILD])) == 1
        )
        assert south.post("/console/", data={"key": south.key}, follow_redirects=True).status_code == 200
        metrics = service.client("admin").get("/metrics").text
        assert 'nearcase_waiting_work{lane="long"} 12.0' in metrics
        assert 'nearcase_waiting_requests{size="small"} 37.0' in metrics


def test_scores_new_keys_and_health_checks_wait_for_no_long_work_at_all(service):
    sites = [service.client("steward", f"site{number}") for number in range(6)]
    with holding(service, [(client, kind) for client in sites for kind in ("read", "long")] * 3):
        case = {"features": MILD, "patient_id": "p", "observed_at": "2025-01-01"}
        for client in (sites[0], service.client("scorer", "new")):
            keyed = {"headers": {"Idempotency-Key": "k"}, "params": {"explain": True}}
            assert answered(client.post(f"{HEART}/scores", json=case, **keyed), 201)["drivers"]
        assert service.http.get("/readyz").status_code == 200
