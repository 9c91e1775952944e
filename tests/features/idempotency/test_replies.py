from concurrent.futures import ThreadPoolExecutor

from tests.support.bundles import as_csv, swiss_rows
from tests.support.service import HEART, MILD, SEVERE, answered, refused

SCORES = f"{HEART}/scores"
ONCE = {"Idempotency-Key": "visit-1"}


def test_every_post_that_stores_gives_a_repeat_its_first_answer(service, steward):
    score_id = steward.score(MILD, "old")["id"]
    posts = {
        SCORES: {"json": {"features": MILD}},
        f"{SCORES}/batch": {"files": {"file": ("rows.csv", as_csv([MILD, SEVERE]))}},
        f"{HEART}/samples": {"content": as_csv(swiss_rows()[:30])},
        f"{HEART}/outcomes": {"json": {"outcomes": [{"score_id": score_id, "outcome": 0}]}},
        f"{HEART}/memory/rollback": {"json": {"to": 0}},
        "/v1/patients/old/merge": {"json": {"into": "new"}},
    }
    firsts = {
        path: steward.post(path, headers={"Idempotency-Key": path}, **sent) for path, sent in posts.items()
    }
    answered(steward.upload(swiss_rows()[30:60]), 201)
    for path, sent in posts.items():
        again = steward.post(path, headers={"Idempotency-Key": path}, **sent)
        assert firsts[path].is_success
        assert (again.status_code, again.content) == (firsts[path].status_code, firsts[path].content)
    assert (service.count("scores"), service.count("replies")) == (4, len(posts))
    assert steward.score()["model"]["memory_version"] == 2


def test_another_request_under_the_same_key_is_refused(service, steward):
    answered(steward.post(SCORES, json={"features": MILD}, headers=ONCE), 201)
    assert (
        "Idempotency-Key" in refused(steward.post(SCORES, json={"features": SEVERE}, headers=ONCE))["detail"]
    )
    refused(steward.post(SCORES, json={"features": MILD}, headers=ONCE, params={"explain": "true"}))
    refused(steward.post(SCORES, json={"features": MILD}, headers={"Idempotency-Key": "k" * 256}))
    assert service.count("scores") == 1


def test_a_key_belongs_to_its_site_and_a_refusal_does_not_use_it_up(service, steward):
    refused(steward.post(SCORES, json={"features": {}}, headers=ONCE))
    clients = (steward, service.client("scorer"), service.client("scorer", "south"))
    first, colleague, stranger = (
        answered(one.post(SCORES, json={"features": MILD}, headers=ONCE), 201) for one in clients
    )
    assert first == colleague
    assert stranger["id"] != first["id"]


def test_concurrent_repeats_make_one_row_and_fail_no_bystander(service, steward):
    def send(number):
        return answered(
            steward.post(SCORES, json={"features": MILD}, headers=ONCE if number % 2 else {}), 201
        )["id"]

    with ThreadPoolExecutor(16) as threads:
        ids = list(threads.map(send, range(32)))
    assert len(set(ids[1::2])) == 1
    assert len(set(ids)) == service.count("scores") == 17
