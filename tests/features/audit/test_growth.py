"""What repeated requests leave behind."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import update

from nearcase.features.idempotency.tables import replies
from nearcase.runtime.jobs import JobKind
from tests.support.jobs import run_job
from tests.support.service import HEART, MILD, SEVERE, answered


def looks(steward, **params):
    entries = answered(steward.get("/v1/audit", params=params))["items"]
    return [entry for entry in entries if entry["action"] == "read_worklist"]


def test_a_look_at_the_worklist_is_one_entry_that_each_patient_shown_finds(service, steward):
    steward.batch([{"patient_id": f"p{number}", **MILD} for number in range(5)])
    steward.score(SEVERE, "worst")
    for _ in range(3):
        steward.worklist(limit=3)
    assert [(one["patient_id"], one["patient_ids"]) for one in looks(steward)] == [
        (None, ["p0", "p1", "worst"])
    ] * 3
    assert service.count("shown_patients") == 3
    assert [one["patient_id"] for one in looks(steward, patient_id="p1")] == ["p1"] * 3
    assert looks(steward, patient_id="p2") == []
    assert looks(service.client("steward", "south"), patient_id="p1") == []

    answered(steward.post("/v1/patients/p1/merge", json={"into": "p0"}))
    assert len(looks(steward, patient_id="p0")) == 3


def test_erasure_takes_the_patient_out_of_every_look(service, steward):
    steward.score(SEVERE, "to be erased"), steward.score(MILD, "stays")
    steward.worklist()
    assert steward.delete("/v1/patients/to be erased").is_success
    assert "to be erased" not in service.dump()
    assert [one["patient_ids"] for one in looks(steward, patient_id="stays")] == [["stays"]]
    with service.database.reading() as connection:
        assert connection.exec_driver_sql("SELECT digest FROM shown_lists").scalars().all() == [None]


def test_a_kept_reply_lasts_for_a_week_and_then_goes(service, steward):
    case = {"features": MILD, "patient_id": "p"}

    def send():
        one = steward.post(f"{HEART}/scores", json=case, headers={"Idempotency-Key": "one"})
        batches = [
            steward.post(f"{HEART}/scores/batch", json={"cases": [case]}, headers={"Idempotency-Key": key})
            for key in "abc"
        ]
        return {answered(one, 201)["id"], *(answered(batch)["results"][0]["id"] for batch in batches)}

    def expire(hours_later):
        with service.database.writing() as connection:
            connection.execute(
                update(replies).values(created_at=datetime.now(UTC) - timedelta(hours=hours_later))
            )
        run_job(service, JobKind.EXPIRE_REPLIES)

    first = send()
    expire(7 * 24 - 1)
    assert send() == first
    expire(7 * 24 + 1)
    assert service.count("replies") == service.count("reply_patients") == 0
    assert send().isdisjoint(first)
