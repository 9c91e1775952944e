from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from prometheus_client.parser import text_string_to_metric_families

from nearcase.features.access import keys
from tests.support.bundles import swiss_rows, train_demo
from tests.support.live import LiveServer, eventually
from tests.support.service import HEART, MILD, WORSE, Service, answered, operate, refused


def test_servers_that_start_together_on_an_empty_database_migrate_it_once_and_count_as_one(
    database_url, heart_bundle, tmp_path
):
    arguments = ("--database", database_url, "--model", heart_bundle)
    with ExitStack() as stack:
        servers = [LiveServer(tmp_path, *arguments, "--workers", workers) for workers in (2, 1)]
        for server in servers:
            stack.callback(server.kill)
        pooled, single = (stack.enter_context(server) for server in servers)
        service = stack.enter_context(Service(database_url))
        assert service.count("generation") == service.count("model_versions") == 1

        eventually(lambda: pooled.log.count("Application startup complete") == 2)
        key, closing = service.key("scorer"), {"Connection": "close"}
        with ThreadPoolExecutor(8) as threads:
            sent = threads.map(
                lambda _: pooled.client(key).post(
                    f"{HEART}/scores", json={"features": MILD}, headers=closing
                ),
                range(40),
            )
            assert {answered(response, 201)["probability"] for response in sent} == {
                single.client(key).score()["probability"]
            }
        admin = pooled.client(service.key("admin"))

        def counted():
            families = text_string_to_metric_families(admin.get("/metrics", headers=closing).text)
            return sum(
                one.value
                for family in families
                for one in family.samples
                if one.labels.get("status") == "201"
            )

        eventually(lambda: counted() == 40)
        assert [counted() for _ in range(5)] == [40] * 5


def test_a_change_through_one_server_holds_for_the_next_request_to_another(service, steward, tmp_path):
    newer = train_demo("heart", tmp_path, rows=150)
    with Service(service.url) as second:
        there = second.client("steward")
        trained = there.score(WORSE, "p")["probability"]
        answered(steward.upload(swiss_rows()[:40]), 201)
        assert there.score(WORSE)["probability"] == steward.score(WORSE)["probability"] != trained
        answered(steward.post(f"{HEART}/memory/rollback", json={"to": 0}))
        assert there.trend("p")["points"][0]["probability"] == trained
        answered(steward.put(f"{HEART}/tiers", json={"low_below": 0.01, "high_above": 0.02}))
        assert there.score(WORSE)["tier"] == "high"
        version = service.register(newer).version
        assert there.batch([WORSE])[0]["model"]["version"] == version
        operate(service.database, keys.revoke_key, there.key)
        refused(there.post(f"{HEART}/scores", json={"features": WORSE}), 401)


def test_uploads_and_repeats_sent_to_two_servers_at_once_each_land_once(service, steward):
    with Service(service.url) as second, ThreadPoolExecutor(8) as threads:
        clients = (steward, second.client("steward"))
        uploads = [
            threads.submit(clients[part % 2].upload, swiss_rows()[30 * part : 30 * part + 30], confirm=True)
            for part in range(4)
        ]
        assert sorted(answered(upload.result(), 201)["memory_version"] for upload in uploads) == [1, 2, 3, 4]
        assert answered(steward.get(f"{HEART}/memory"))["versions"][-1]["rows"] == 120

        def send(number):
            body = {"features": MILD, "patient_id": f"p{number // 4}"}
            return answered(
                clients[number % 2].post(
                    f"{HEART}/scores", json=body, headers={"Idempotency-Key": str(number // 4)}
                ),
                201,
            )["id"]

        assert len(set(threads.map(send, range(80)))) == service.count("scores") == 20
        assert len(steward.worklist()["items"]) == 20
