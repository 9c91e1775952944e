import pytest

from tests.support.bundles import as_csv, swiss_rows
from tests.support.service import HEART, MILD, SEVERE, answered, refused

OUTCOMES, QUALITY = f"{HEART}/outcomes", f"{HEART}/quality"


def record(client, outcomes, **params):
    return client.post(OUTCOMES, json={"outcomes": outcomes}, params=params)


def scored_swiss(steward):
    rows = [{"patient_id": f"s{number}", **row} for number, row in enumerate(swiss_rows())]
    return [
        (score, int(row["outcome"]))
        for score, row in zip(steward.batch(rows), rows, strict=True)
        if "id" in score
    ]


def test_quality_judges_the_receipts_and_not_todays_model(steward):
    assert answered(steward.get(QUALITY))["outcomes"] == 0
    scored = scored_swiss(steward)
    table = as_csv(
        [{"score_id": score["id"], "outcome": "yes" if event else "no"} for score, event in scored]
    )
    assert answered(steward.post(OUTCOMES, content=table))["counted"] == len(scored)
    quality = answered(steward.get(QUALITY))
    brier = sum((score["probability"] - event) ** 2 for score, event in scored) / len(scored)
    assert quality["overall"]["brier"]["value"] == pytest.approx(brier, abs=1e-4)
    assert quality["status"] == "upload_again"

    answered(steward.upload(swiss_rows()[:60]), 201)
    after = answered(steward.get(QUALITY))
    assert after["overall"] == quality["overall"]
    assert after["status"] != "upload_again"


def test_a_retracted_score_or_one_made_after_its_outcome_never_counts(steward):
    fair, retracted, late = (steward.score(SEVERE, name, "2025-01-01")["id"] for name in "abc")
    outcomes = [{"score_id": fair, "outcome": 1}, {"score_id": retracted, "outcome": 1}]
    recorded = answered(
        record(steward, [*outcomes, {"score_id": late, "outcome": 1, "outcome_at": "2025-06-01"}])
    )
    assert (recorded["recorded"], recorded["counted"], recorded["warnings"][0]["code"]) == (
        3,
        2,
        "not_counted",
    )
    steward.delete(f"/v1/scores/{retracted}")
    assert answered(steward.get(QUALITY))["outcomes"] == 1


def test_a_visit_whose_outcome_the_memory_already_held_does_not_count(steward):
    answered(steward.upload([{"patient_id": "p", "observed_at": "2025-01-01", **SEVERE, "outcome": 1}]), 201)
    answered(record(steward, [{"score_id": steward.score(SEVERE, "p", "2025-01-01")["id"], "outcome": 1}]))
    assert answered(steward.get(QUALITY))["outcomes"] == 0


def test_an_outcome_sent_again_corrects_the_first(service, steward):
    scores = [steward.score(MILD)["id"] for _ in range(12)]
    for outcome in (1, 0):
        answered(record(steward, [{"score_id": score_id, "outcome": outcome} for score_id in scores]))
    assert (service.count("outcomes"), answered(steward.get(QUALITY))["overall"]["events"]) == (12, 0)


def test_one_bad_outcome_refuses_them_all(service, steward):
    good = {"score_id": steward.score()["id"], "outcome": 1}
    foreign = {"score_id": service.client("scorer", "south").score()["id"], "outcome": 1}
    assert refused(record(steward, [good, foreign]), 404)["errors"][0]["row"] == 2
    assert "another outcome" in refused(record(steward, [good, good | {"outcome": 0}]))["detail"]
    refused(record(steward, [good | {"outcome": 7}]))
    assert service.count("outcomes") == 0


def test_outcomes_feed_the_memory_only_on_request_and_only_once(service, steward):
    outcomes = [{"score_id": score["id"], "outcome": event} for score, event in scored_swiss(steward)[:50]]
    assert answered(record(steward, outcomes))["samples"] is None
    assert service.count("samples") == 0
    assert answered(record(steward, outcomes, remember=True))["samples"]["added"] == 50
    assert answered(record(steward, outcomes, remember=True))["samples"]["duplicates"] == 50
    assert steward.score()["model"]["memory_version"] == 1
    assert answered(steward.get(QUALITY))["outcomes"] == 50


def test_outcomes_that_are_refused_as_samples_are_not_recorded_either(service, steward):
    scores = steward.batch([MILD | {"age": 35 + step} for step in range(20)])
    refused(record(steward, [{"score_id": score["id"], "outcome": 1} for score in scores], remember=True))
    assert service.count("outcomes") == 0
