from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from nearcase.features.patients.tables import rank_changes
from nearcase.runtime.jobs import JobKind
from tests.support.jobs import run_job
from tests.support.service import HEART, MILD, SEVERE, WORSE, refused


def ids(page):
    return [item["patient_id"] for item in page["items"]]


@pytest.fixture
def ward(steward):
    """Six patients, a to f, from the worst down."""
    steward.batch(
        [WORSE | {"patient_id": name, "max_heart_rate": 110 + 10 * at} for at, name in enumerate("abcdef")]
    )
    return steward


def test_a_patient_who_gets_worse_between_pages_is_shown_once_and_announced(ward):
    first = ward.worklist(limit=3)
    worse = ward.score(SEVERE, "f")
    second = ward.worklist(limit=3, cursor=first["next"])
    assert ids(first) + ids(second) == list("abcdef")
    assert second["items"][-1]["probability"] == worse["probability"]
    assert (first["changed_above"], second["changed_above"]) == (False, True)
    assert ids(ward.worklist())[0] == "f"


def test_a_patient_who_gets_better_between_pages_is_not_shown_again(ward):
    first = ward.worklist(limit=3)
    ward.score(MILD, "a")
    second = ward.worklist(cursor=first["next"])
    assert (ids(second), second["changed_above"]) == (list("def"), True)


def test_a_new_patient_is_announced_above_the_cursor_and_shown_below_it(ward):
    cursor = ward.worklist(limit=3)["next"]
    ward.score(MILD, "well")
    second = ward.worklist(cursor=cursor)
    assert (ids(second), second["changed_above"]) == ([*"def", "well"], False)
    ward.score(SEVERE, "ill")
    second = ward.worklist(cursor=cursor)
    assert (ids(second), second["changed_above"]) == ([*"def", "well"], True)


def test_a_merge_or_an_erasure_above_the_cursor_drops_nobody(ward):
    cursor = ward.worklist(limit=3)["next"]
    ward.delete("/v1/patients/c")
    assert ids(ward.worklist(cursor=cursor)) == list("def")
    ward.post("/v1/patients/a/merge", json={"into": "f"})
    second = ward.worklist(cursor=cursor)
    assert (ids(second), second["changed_above"]) == (list("def"), True)


def test_a_cursor_of_another_order_or_of_long_ago_is_refused(service, ward):
    cursor = ward.worklist(limit=3)["next"]
    for params in (
        {"cursor": cursor, "sort": "rise"},
        {"cursor": cursor[:-6]},
        {"cursor": "é"},
        {"cursor": "3"},
    ):
        assert refused(ward.get(f"{HEART}/worklist", params=params))["errors"][0]["field"] == "cursor"
    ward.batch([MILD | {"patient_id": f"p{number}"} for number in range(10_000)])
    ward.score(MILD, "a")
    run_job(service, JobKind.PRUNE_RANK_CHANGES)
    assert ward.worklist(cursor=cursor)["changed_above"]
    with service.database.writing() as connection:
        connection.execute(update(rank_changes).values(changed_at=datetime.now(UTC) - timedelta(hours=1)))
    run_job(service, JobKind.PRUNE_RANK_CHANGES)
    assert service.count("rank_changes") == 10_000
    assert "first page" in refused(ward.get(f"{HEART}/worklist", params={"cursor": cursor}))["detail"]
