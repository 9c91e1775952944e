"""Properties of a patient's row, with seeded visits that go to two servers of one database."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select, update

from nearcase.features.patients.tables import summaries
from nearcase.runtime.jobs import JobKind
from nearcase.runtime.jobs import queries as job_queries
from tests.support.bundles import swiss_rows
from tests.support.live import eventually
from tests.support.races import meanwhile
from tests.support.service import HEART, MILD, SEVERE, WORSE, answered, days_ago

FIGURES = "probability", "tier", "direction", "change", "since", "alert"
MIDNIGHT = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def drawn_visits(chance, count):
    """By time. The first is whole, and each later one has some of the tests."""
    hours = sorted(chance.sample(range(24, 24 * 700, 6), count), reverse=True)
    for position, ago in enumerate(hours):
        whole = chance.choice([MILD, WORSE, SEVERE]) | {"resting_bp": chance.randint(110, 170)}
        tests = chance.sample(sorted(whole), chance.randint(1, 6)) if position else whole
        yield {name: whole[name] for name in tests}, (MIDNIGHT - timedelta(hours=ago)).isoformat()


def figures(client, patient_id):
    [item] = client.worklist(search=patient_id)["items"]
    trend = client.trend(patient_id)
    assert all(item[name] == (trend | trend["points"][-1])[name] for name in (*FIGURES, "interval"))
    return [item[name] for name in FIGURES]


def stored_rows(service):
    listed = select(
        *summaries.c["patient_id", "risk_rank", "rise_rank", "last_seen", "summary", "checkpoint"]
    )
    listed = listed.where(summaries.c.summary.is_not(None)).order_by(summaries.c.patient_id)
    return service.database.read(lambda connection: connection.execute(listed).all())


def rebuilt_rows(service, steward):
    with service.database.writing() as connection:
        connection.execute(update(summaries).values(fingerprint="", checkpoint=None))
        job_queries.add(connection, JobKind.REFRESH_WORKLIST, "north", "heart")
    assert not steward.worklist()["stale"]
    return stored_rows(service)


def test_any_order_of_arrival_of_the_same_dated_visits_gives_the_same_present_risk(steward, elsewhere):
    chance = random.Random(0)
    for trial in range(6):
        first, *others = drawn_visits(chance, 7)
        for order in "abc":
            for features, at in (first, *chance.sample(others, len(others))):
                chance.choice([steward, elsewhere]).score(features, f"{trial}{order}", at)
        rows = [
            {"patient_id": f"{trial}d", "observed_at": at, **features} for features, at in (*others, first)
        ]
        elsewhere.batch(rows)
        assert all(figures(steward, f"{trial}{order}") == figures(elsewhere, f"{trial}d") for order in "abc")


def test_a_visit_with_fewer_tests_and_no_new_value_changes_nothing(steward, elsewhere):
    chance = random.Random(1)
    for patient_id in map("{}p".format, range(10)):
        for features, at in drawn_visits(chance, 4):
            steward.score(features, patient_id, at)
        latest = steward.score(WORSE, patient_id, days_ago(1) + "T12:00Z")
        before = figures(steward, patient_id)
        repeat = {name: WORSE[name] for name in chance.sample(sorted(WORSE), chance.randint(1, 10))}
        assert elsewhere.score(repeat, patient_id)["probability"] == latest["probability"]
        assert figures(steward, patient_id) == before


@pytest.mark.parametrize("seed", range(2))
def test_after_any_change_each_row_equals_one_rebuilt_from_the_visits(service, steward, elsewhere, seed):
    chance, patients, scores = random.Random(seed), list("abcd"), []
    for patient_id in patients * 2:
        scores += [steward.score(one, patient_id, at)["id"] for one, at in drawn_visits(chance, 3)]
    made, merges = set(), []
    for _ in range(45):
        server, (one, other) = chance.choice([steward, elsewhere]), chance.sample(patients, 2)
        merged = chance.choice([*merges] or [one])
        case = {"patient_id": one, "features": chance.choice([MILD, SEVERE, {"st_depression": 1.5}])}
        method, path, body = chance.choice(
            [
                *[("POST", f"{HEART}/scores", case)] * 2,
                (
                    "POST",
                    f"{HEART}/scores/batch",
                    {"cases": [case, case | {"features": {"resting_bp": 150}}]},
                ),
                *[("DELETE", f"/v1/scores/{chance.choice(scores)}", None)] * 2,
                *[("POST", f"/v1/patients/{one}/merge", {"into": other})] * 2,
                *[("POST", f"/v1/patients/{merged}/unmerge", None)] * 2,
                ("DELETE", f"/v1/patients/{one}", None),
            ]
        )
        if server.request(method, path, json=body).is_success:
            made.add(path.rpartition("/")[2] if method == "POST" else path.split("/")[2])
            merges += [one] * path.endswith("/merge")
            assert stored_rows(service) == rebuilt_rows(service, steward)
    assert made >= {"scores", "merge", "unmerge"}


def test_a_batch_and_a_single_score_that_overtakes_it_are_both_in_the_row(service, steward, elsewhere):
    steward.score(MILD, "p", days_ago(30))
    with meanwhile("LEFT JOIN summaries", lambda: elsewhere.score(SEVERE, "p", days_ago(20))):
        steward.batch([{"patient_id": "p", "observed_at": days_ago(10), "resting_bp": 130}])
    assert figures(steward, "p")[1:3] == ["high", "rising"]
    assert stored_rows(service) == rebuilt_rows(service, steward)


def test_a_refresh_ends_though_the_memory_keeps_changing_and_the_rows_shown_are_todays(steward):
    steward.batch([{"patient_id": f"p{number}", **WORSE, "age": 40 + number % 30} for number in range(4500)])
    for start in (0, 20, 40):
        answered(steward.upload(swiss_rows()[start : start + 20], confirm=True), 201)
        [item] = steward.worklist(search="p4499")["items"]
        assert item["probability"] == steward.score(WORSE | {"age": 69})["probability"]
    eventually(lambda: not steward.worklist()["stale"])
    risks = [item["probability"] for item in steward.worklist(limit=1000)["items"]]
    assert risks == sorted(risks, reverse=True)


def test_new_cut_offs_decide_the_trend_at_once(steward):
    before, after = (steward.score(WORSE | {"age": age}, "p")["probability"] for age in (55, 56))
    assert figures(steward, "p")[2] == "stable"
    answered(steward.put(f"{HEART}/tiers", json={"low_below": 0.01, "high_above": (before + after) / 2}))
    assert figures(steward, "p")[1:3] + figures(steward, "p")[-1:] == ["high", "rising", True]
