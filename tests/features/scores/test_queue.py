"""Single scores that arrive together."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.service import HEART, MILD, SEVERE, answered, days_ago


def test_each_of_a_crowd_gets_its_own_answer_though_some_are_late_or_refused(steward):
    cases = [MILD | {"age": 30 + at / 2} for at in range(64)]
    alone = [steward.score(case)["probability"] for case in cases]
    steward.batch([SEVERE | {"patient_id": f"p{at}", "observed_at": days_ago(5)} for at in range(0, 64, 2)])

    def send(at):
        body = {
            "patient_id": f"p{at}",
            "observed_at": days_ago(at % 9),
            "features": cases[at] if at % 8 != 7 else {"age": 50},
        }
        return steward.post(f"{HEART}/scores", json=body)

    with ThreadPoolExecutor(64) as threads:
        answers = list(threads.map(send, range(64)))
    assert [one.json().get("probability") for one in answers] == [
        None if at % 8 == 7 else risk for at, risk in enumerate(alone)
    ]


def test_one_patients_scores_at_two_servers_at_once_are_all_in_their_row(steward, elsewhere):
    def send(at):
        return (steward, elsewhere)[at % 2].score(MILD | {"max_heart_rate": 100 + at}, "p")["id"]

    with ThreadPoolExecutor(16) as threads:
        sent = list(threads.map(send, range(48)))
    trend, [item] = steward.trend("p"), steward.worklist()["items"]
    assert sorted(point["score_id"] for point in trend["points"]) == sorted(sent)
    assert (item["score_id"], item["change"]) == (trend["points"][-1]["score_id"], trend["change"])


def test_a_retry_gets_its_first_answer_though_the_case_would_now_be_refused(steward):
    lender = steward.score(SEVERE, "p", days_ago(9))
    sparse = {"json": {"patient_id": "p", "features": {"age": 55}}, "headers": {"Idempotency-Key": "k"}}
    first = answered(steward.post(f"{HEART}/scores", **sparse), 201)
    steward.delete(f"/v1/scores/{lender['id']}")
    assert answered(steward.post(f"{HEART}/scores", **sparse), 201) == first
