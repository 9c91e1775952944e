from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from sqlalchemy import update

from nearcase.features.patients.departures import record_death
from nearcase.runtime.context import Context
from nearcase.runtime.database.schema import metadata
from nearcase.runtime.jobs import JobKind
from tests.support.bundles import swiss_rows
from tests.support.jobs import run_job
from tests.support.service import HEART, MILD, SEVERE, WORSE, answered, days_ago, refused


def worsen(client, patient="p", days=2):
    client.score(MILD, patient, days_ago(days + 1))
    return client.score(SEVERE, patient, days_ago(days))


def fates(client, **params):
    return [one["close_reason"] or one["state"] for one in client.alerts(**params)]


def merge(client, patient, into):
    answered(client.post(f"/v1/patients/{patient}/merge", json={"into": into}))


def test_a_worsening_opens_an_alert_that_says_why(steward, service):
    score = worsen(steward)
    steward.score(MILD, "well")
    [alert] = steward.alerts(state="open")
    assert (alert["patient_id"], alert["score_id"], alert["reason"]) == ("p", score["id"], "entered_high")
    assert (alert["probability"], alert["tier"]) == (score["probability"], "high")
    listed = steward.worklist(alert=True)
    assert [(one["patient_id"], one["alert_state"]) for one in listed["items"]] == [("p", "open")]
    assert listed["total"] == 1
    assert steward.alerts(since=days_ago(1)) == [alert]
    assert steward.alerts(since=days_ago(-1)) == steward.alerts(patient_id="well") == []
    stranger = service.client("steward", "south")
    assert stranger.alerts() == []
    refused(stranger.acknowledge(alert), 404)


def test_an_acknowledgement_keeps_its_author_and_its_first_note(service, steward):
    nurse = service.client("scorer", label="ward 4")
    worsen(steward)
    [alert] = steward.alerts()
    done = answered(nurse.acknowledge(alert, " Rang the patient. "))
    assert (done["state"], done["note"]) == ("acknowledged", "Rang the patient.")
    assert "ward 4" in done["acknowledged_by"]
    assert steward.alerts(state="acknowledged") == [done] == [answered(steward.acknowledge(alert))]
    assert "first note" in refused(steward.acknowledge(alert, "Another"), 409)["detail"]
    assert "2,000" in refused(steward.acknowledge(alert, "x" * 2001))["detail"]
    steward.score(SEVERE | {"resting_bp": 131}, "p")
    [item] = steward.worklist()["items"]
    assert (item["alert"], item["alert_state"], steward.worklist(alert=True)["items"]) == (
        False,
        "acknowledged",
        [],
    )
    steward.score(MILD, "p")
    assert fates(steward) == ["risk_fell"]
    refused(steward.acknowledge(alert), 409)


def test_history_late_visits_and_new_tiers_open_none(steward):
    worsen(steward, "old", days=40)
    steward.score(WORSE, "late", days_ago(1))
    steward.score(SEVERE, "late", days_ago(3))
    steward.batch(
        [
            {"patient_id": "past", "observed_at": days_ago(9 - at)} | one
            for at, one in enumerate((MILD, SEVERE, MILD))
        ]
    )
    answered(steward.put(f"{HEART}/tiers", json={"low_below": 0.01, "high_above": 0.02}))
    answered(steward.upload(swiss_rows()[:40]), 201)
    assert {one["tier"] for one in steward.worklist()["items"]} == {"high"}
    assert steward.alerts() == []


def test_a_batch_opens_one_for_each_patient_whose_latest_visit_calls_for_it(steward):
    steward.score(MILD, "known", days_ago(5))
    rows = [("known", 1, SEVERE), ("new", 3, SEVERE), ("new", 2, SEVERE | {"age": 56}), ("well", 1, MILD)]
    scores = steward.batch(
        [{"patient_id": one, "observed_at": days_ago(days)} | values for one, days, values in rows]
    )
    assert {one["score_id"] for one in steward.alerts()} == {scores[0]["id"], scores[2]["id"]}


def test_retracting_its_visit_closes_it_and_retracting_what_closed_it_brings_it_back(steward):
    score = worsen(steward)
    mistake = steward.score(MILD, "p", days_ago(1))
    assert fates(steward) == ["risk_fell"]
    steward.delete(f"/v1/scores/{mistake['id']}")
    assert fates(steward) == ["open"]
    steward.delete(f"/v1/scores/{score['id']}")
    assert fates(steward) == ["retracted"]


def test_the_event_or_a_death_closes_it_and_no_other_opens(service, steward):
    steward.record({worsen(steward, "event")["id"]: 1})
    worsen(steward, "dead")

    async def report(context):
        await record_death(Context.of_server(context.runtime, "north"), "dead")

    service.operate(report)
    worsen(steward, "dead", days=0)
    assert fates(steward) == ["died", "event"]
    burden = answered(steward.get(f"{HEART}/quality"))["alerts"]
    assert (burden["opened"], burden["per_100_patients"], burden["followed_by_event"]) == (2, 100, 1)


def test_it_lapses_after_a_year(service, steward):
    worsen(steward, "old"), worsen(steward, "new")
    with service.database.writing() as connection:
        aged = update(metadata.tables["alerts"]).filter_by(patient_id="old")
        connection.execute(aged.values(covered_at=datetime.now(UTC) - timedelta(366)))
    run_job(service, JobKind.LAPSE_ALERTS)
    assert fates(steward) == ["open", "lapsed"]


def test_it_follows_a_merge_and_its_undoing_and_erasure_takes_its_note(service, steward):
    worsen(steward, "kept", days=3), worsen(steward, "other", days=1)
    answered(steward.acknowledge(steward.alerts()[0], "A secret note"))
    merge(steward, "other", "kept")
    assert fates(steward, patient_id="kept") == ["merged", "open"]
    answered(steward.post("/v1/patients/other/unmerge"))
    assert (fates(steward, patient_id="other"), fates(steward, patient_id="kept")) == (
        ["acknowledged"],
        ["open"],
    )
    merge(steward, "kept", "other")
    assert fates(steward, patient_id="other") == ["merged", "open"]
    answered(steward.post("/v1/patients/kept/unmerge"))
    steward.delete("/v1/patients/other")
    assert "secret note" not in service.dump()
    assert fates(steward) == ["open"]


def test_two_servers_open_one_alert_for_a_patient(steward, elsewhere):
    with ThreadPoolExecutor(8) as threads:
        calls = [(client, str(patient)) for patient in range(12) for client in (steward, elsewhere)]
        list(threads.map(lambda call: call[0].score(SEVERE, call[1]), calls))
    assert sorted(int(one["patient_id"]) for one in steward.alerts()) == [*range(12)]
    first = answered(steward.get(f"{HEART}/alerts", params={"limit": 7}))
    assert first["items"] + steward.alerts(cursor=first["next"]) == steward.alerts()
