"""One patient's row counts once in a memory, through repeats, corrections and mistakes."""

from functools import partial

import pytest

from tests.support.bundles import swiss_rows
from tests.support.races import meanwhile
from tests.support.service import HEART, Service, answered, refused

ROWS = swiss_rows()[:80]
SAMPLES = f"{HEART}/samples"


def named(rows, prefix="s", **fields):
    return [{"patient_id": f"{prefix}{number}", **fields, **row} for number, row in enumerate(rows)]


def turned(rows, count=2):
    return [row | {"outcome": 1 - int(row["outcome"])} for row in rows[:count]] + rows[count:]


def versions(client):
    return answered(client.get(f"{HEART}/memory"))["versions"][1:]


def story(client):
    return [(version["kind"], version["rows"]) for version in versions(client)]


def listed(client):
    return answered(client.get(SAMPLES, params={"limit": 1000}))["items"]


def record(client, sent, **params):
    return client.post(f"{HEART}/outcomes", json={"outcomes": sent}, params=params)


def scored(client, rows):
    pairs = zip(client.batch(rows), rows, strict=True)
    return [
        {"score_id": score["id"], "outcome": int(row["outcome"])} for score, row in pairs if "id" in score
    ]


@pytest.mark.parametrize(
    "rows",
    [ROWS, named(ROWS), [row | {"observed_at": "2025-01-01"} for row in ROWS]],
    ids=["bare", "named", "dated"],
)
def test_a_corrected_file_gives_80_rows_for_80_patients(steward, rows):
    answered(steward.upload(turned(rows)), 201)
    upload = answered(steward.upload(rows), 201)
    assert (upload["added"], upload["replaced"], upload["duplicates"]) == (2, 2, 78)
    assert [(version["rows"], version["verdict"]) for version in versions(steward)][-1] == (80, None)
    assert story(steward) == [("upload", 80), ("correction", 80)]
    assert sum(int(one["outcome"]) for one in listed(steward)) == sum(int(row["outcome"]) for row in ROWS)


def test_rows_that_gain_identifiers_are_not_judged_beside_their_twins(steward):
    first = answered(steward.upload(ROWS), 201)
    again = answered(steward.upload(named(ROWS, observed_at="2025-01-01")), 201)
    assert story(steward) == [("upload", 80), ("correction", 80)]
    for figure in ("auc", "brier"):
        assert again["before"][figure] == again["after"][figure] == pytest.approx(first["after"][figure])


def test_erasure_reaches_every_earlier_self_of_a_row(service, steward):
    mistyped = [ROWS[0] | {"age": 77}, *ROWS[1:]]
    for rows in (turned(mistyped), ROWS, named(ROWS)):
        answered(steward.upload(rows, alike="same"), 201)
    assert steward.delete("/v1/patients/s0").status_code == 204
    assert [rows for _, rows in story(steward)] == [79, 79, 79]


def test_erasure_reaches_a_twin_in_a_version_that_was_rolled_back(steward):
    answered(steward.upload(ROWS), 201)
    answered(steward.post(f"{HEART}/memory/rollback", json={"to": 0}))
    answered(steward.upload(named(ROWS)), 201)
    assert steward.delete("/v1/patients/s0").status_code == 204
    assert [rows for _, rows in story(steward)] == [79, 79]


@pytest.mark.parametrize(("answer", "rows"), [("same", 80), ("different", 83)])
def test_rows_under_other_identifiers_are_asked_about(steward, answer, rows):
    answered(steward.upload(named(ROWS)), 201)
    again = named(ROWS[:3], "t")
    question = refused(steward.upload(again, confirm=True))
    assert "alike=same" in question["detail"]
    assert [error["row"] for error in question["errors"]] == [2, 3, 4]
    assert f"sample {listed(steward)[0]['id']} " in question["errors"][0]["message"]
    answered(steward.upload(again, alike=answer), 201)
    assert versions(steward)[-1]["rows"] == rows
    assert answered(steward.upload(again))["duplicates"] == 3


def test_erasing_a_mistyped_identifier_spares_the_corrected_row(steward):
    answered(steward.upload(named(ROWS)), 201)
    answered(steward.upload(named(ROWS[:1], "t"), alike="same"), 201)
    assert steward.delete("/v1/patients/s0").status_code == 204
    assert [rows for _, rows in story(steward)] == [79, 80]


def test_a_confirmed_upload_is_listed_as_such_and_not_as_improved(steward):
    assert (
        "confirmed over a warning" in answered(steward.upload(turned(ROWS, 80), confirm=True), 201)["summary"]
    )
    answered(steward.upload(ROWS, confirm=True), 201)
    assert [(one["confirmed"], one["verdict"]) for one in versions(steward)] == [(True, None), (False, None)]


def test_too_few_events_names_what_is_short(steward):
    events, others = ([row for row in swiss_rows() if int(row["outcome"]) == end] for end in (1, 0))
    answered(steward.upload(events[41:] + others[2:]), 201)
    tried = answered(steward.upload(events[:41] + others[:2], dry_run=True))
    assert tried["verdict"] == "too_few_events"
    assert "too few patients without the event" in tried["summary"]


def test_a_steward_lists_the_samples_by_page_and_takes_one_out(service, steward):
    answered(steward.upload(named(ROWS[:30])), 201)
    before = steward.score()["probability"]
    first = answered(steward.get(SAMPLES, params={"limit": 20}))
    second = answered(steward.get(SAMPLES, params={"limit": 20, "cursor": first["next"]}))
    items = first["items"] + second["items"]
    assert ([one["patient_id"] for one in items], second["next"]) == ([f"s{at}" for at in range(30)], None)
    assert items[3]["features"]["age"] == float(ROWS[3]["age"])

    address, south = f"{SAMPLES}/{items[3]['id']}", service.client("steward", "south")
    assert listed(south) == []
    refused(south.delete(address), 404)
    assert steward.delete(address).status_code == 204
    for gone in (address, f"{SAMPLES}/{10**30}", f"{SAMPLES}/x"):
        refused(steward.delete(gone), 404)
    refused(steward.get(SAMPLES, params={"cursor": "x"}))
    assert story(steward) == [("upload", 30), ("removal", 29)]
    trail = answered(steward.get("/v1/audit", params={"patient_id": "s3"}))["items"]
    assert [entry["action"] for entry in trail] == ["remove_sample", "read_samples", "add_samples"]

    answered(south.upload(named(ROWS[:3] + ROWS[4:30])), 201)
    assert steward.score()["probability"] == south.score()["probability"] != before


@pytest.mark.parametrize("rows", [ROWS[:40], named(ROWS[:40])], ids=["bare", "named"])
def test_a_retraction_and_a_corrected_outcome_reach_the_sample(steward, rows):
    sent = scored(steward, rows)
    answered(record(steward, sent[:30], remember=True))
    assert answered(record(steward, sent))["samples"] is None
    for score in (sent[0], sent[0], sent[-1]):
        assert steward.delete(f"/v1/scores/{score['score_id']}").status_code == 204
    answer = answered(record(steward, turned(sent)))
    assert (answer["samples"]["replaced"], answer["samples"]["memory_version"]) == (1, 3)
    assert story(steward) == [("upload", 30), ("retraction", 29), ("corrected_outcomes", 29)]
    assert {one["score_id"]: int(one["outcome"]) for one in listed(steward)} == {
        one["score_id"]: one["outcome"] for one in turned(sent)[1:30]
    }
    assert steward.score()["model"]["memory_version"] == 3


def test_a_score_that_is_retracted_while_it_is_being_remembered_stays_out(service, steward):
    sent = scored(steward, ROWS[:30])
    with Service(service.url) as second:
        retract = partial(second.client("scorer").delete, f"/v1/scores/{sent[0]['score_id']}")
        with meanwhile("max(memory_versions.version)", retract):
            answered(record(steward, sent, remember=True))
    assert {one["score_id"] for one in listed(steward)} == {one["score_id"] for one in sent[1:]}


def test_a_file_that_is_mostly_an_earlier_upload_takes_its_place_when_told_to(steward):
    answered(steward.upload(ROWS[40:]), 201)
    answered(steward.upload(ROWS[:40]), 201)
    file = [*ROWS[:5], ROWS[5] | {"age": 77, "resting_bp": 171}, *ROWS[6:39], swiss_rows()[100]]
    assert "replaces=2" in refused(steward.upload(file))["detail"]
    held = [one["id"] for one in listed(steward)]
    assert answered(steward.upload(file, replaces=2, dry_run=True))["rows"] == {
        "new": [41],
        "changed": [{"row": 7, "sample_id": held[45], "differs_in": ["features"]}],
        "gone": [held[79]],
    }
    answered(steward.upload(file, replaces=2), 201)
    assert answered(steward.upload(file[:30]))["warnings"][0]["code"] == "lacks_rows"
    assert answered(steward.upload(file[:30], replaces=3), 201)["removed"] == 10
    assert [rows for _, rows in story(steward)] == [40, 80, 80, 70]
    assert refused(steward.upload(file, replaces=9))["errors"][0]["field"] == "replaces"


@pytest.mark.parametrize("rows", [ROWS[:40], named(ROWS[:40])], ids=["bare", "named"])
def test_a_sample_that_came_by_export_and_upload_follows_its_outcome(steward, rows):
    sent = scored(steward, rows)
    answered(record(steward, sent))
    answered(steward.post(SAMPLES, content=steward.get(f"{HEART}/export").content), 201)
    assert answered(record(steward, sent))["samples"] is None
    answered(record(steward, turned(sent, 1)[:1]))
    assert steward.delete(f"/v1/scores/{sent[1]['score_id']}").status_code == 204
    assert story(steward)[1:] == [("corrected_outcomes", len(sent)), ("retraction", len(sent) - 1)]
    assert [one["outcome"] for one in listed(steward)] == [
        one["outcome"] for one in (*sent[2:], turned(sent)[0])
    ]
