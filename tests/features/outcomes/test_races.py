"""Outcomes that are recorded while another server changes their scores."""

from tests.support.bundles import swiss_rows
from tests.support.races import meanwhile, rows_found, statements
from tests.support.service import HEART, MILD, answered

ROWS = [row | {"patient_id": f"p{at}"} for at, row in enumerate(swiss_rows()[:60])]


def test_quality_follows_every_change_made_elsewhere_and_reads_that_alone(service, steward, elsewhere):
    ids = [score["id"] for score in steward.batch(ROWS)]
    steward.record(dict.fromkeys(ids[:40], 1))

    def look():
        quality = answered(elsewhere.get(f"{HEART}/quality"))
        return (
            quality["outcomes"],
            quality["overall"]["events"],
            [one["code"] for one in quality["not_counted"]["reasons"]],
        )

    assert look() == (40, 40, [])
    steward.record({ids[0]: 0, ids[40]: 0})
    with statements() as seen:
        assert look() == (41, 39, [])
    assert rows_found(service, seen, "outcomes.changed_in >") == [2]
    assert [statement for statement, _ in seen if statement.startswith(("UPDATE outcomes", "DELETE"))] == []
    assert steward.delete(f"/v1/scores/{ids[1]}").is_success
    assert look() == (40, 38, ["retracted"])
    answered(steward.post("/v1/patients/p2/merge", json={"into": "p3"}))
    assert look()[:2] == (39, 37)
    answered(steward.post("/v1/patients/p2/unmerge"))
    assert look() == (40, 38, ["retracted"])
    assert steward.delete("/v1/patients/p4").is_success
    assert look() == (39, 37, ["retracted"])


def test_a_score_retracted_while_its_first_outcome_is_recorded_does_not_count(steward, elsewhere):
    score_id = steward.score(patient_id="p")["id"]
    with meanwhile("FROM samples", lambda: elsewhere.delete(f"/v1/scores/{score_id}")):
        steward.record({score_id: 1})
    assert answered(steward.get(f"{HEART}/quality"))["not_counted"]["reasons"][0]["code"] == "retracted"


def test_a_visit_corrected_elsewhere_while_it_is_first_remembered_is_not_remembered_as_it_was(
    steward, elsewhere
):
    first, second = (steward.score(MILD | {"age": age}, "p", "2025-01-01")["id"] for age in (55, 56))
    with meanwhile("FROM samples", lambda: elsewhere.record({second: 0})):
        steward.record({first: 1}, remember=True)
    assert answered(steward.get(f"{HEART}/samples"))["items"] == []
