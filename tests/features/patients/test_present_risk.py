"""A patient's risk rests on all that is known of them, and is the same wherever it is shown."""

import csv
import io
from datetime import datetime, timedelta

import pytest

from nearcase.bundle.archive import save_bundle
from tests.support.bundles import as_csv
from tests.support.equations import equation_bundle
from tests.support.service import HEART, MILD, SEVERE, Service, answered, days_ago, refused

RESTING = {name: SEVERE[name] for name in ("resting_bp", "cholesterol", "resting_ecg")}
CARRIED = [name for name in SEVERE if name not in RESTING]
ACUTE = """
[outcome]
horizon = "30 days"
[tiers]
low_below = 0.01
high_above = 0.02
[features]
urea = { analyte = "urea", unit = "mmol/L" }
pulse = { analyte = "heart_rate", unit = "beats/min", assume = 70 }
stroke = { kind = "flag", assume = false }
[equation]
risk = "0.0013 * urea + 0.0001 * (pulse - 70) + 0.054 * stroke"
"""


def shown(client, patient_id="p", **params):
    return next((one for one in client.worklist(**params)["items"] if one["patient_id"] == patient_id), None)


def test_a_visit_at_rest_keeps_the_risk_that_the_exercise_test_showed(steward):
    tested, resting = steward.score(SEVERE, "p", days_ago(14)), steward.score(RESTING, "p")
    assert (resting["probability"], resting["tier"]) == (tested["probability"], "high")
    assert (resting["carried_forward"], resting["imputed"]) == (CARRIED, tested["imputed"])
    for other in (steward.trend("p")["points"][-1], shown(steward)):
        assert all(
            other[name] == resting[name] for name in ("probability", "tier", "interval", "carried_forward")
        )
    receipt = answered(steward.get(f"/v1/scores/{resting['id']}"))
    assert (receipt["features"], receipt["features_as_sent"]) == (SEVERE, RESTING)
    assert receipt["measured_at"] == dict.fromkeys(CARRIED, tested["observed_at"])


def test_a_case_can_be_scored_alone_and_stays_so(steward):
    steward.score(SEVERE, "p", days_ago(14))
    sparse = {name: SEVERE[name] for name in [*SEVERE][:7]}
    alone = answered(
        steward.post(f"{HEART}/scores?carry_forward=false", json={"patient_id": "p", "features": sparse}), 201
    )
    assert (alone["carried_forward"], alone["probability"]) == ([], steward.score(sparse)["probability"])
    assert shown(steward)["probability"] == alone["probability"]
    refused(
        steward.post(f"{HEART}/scores?carry_forward=false", json={"patient_id": "p", "features": RESTING})
    )


def test_too_few_features_are_refused_for_a_patient_with_nothing_to_carry(service, steward):
    steward.score(SEVERE, "p", days_ago(800)), steward.score(SEVERE, "later")
    for patient_id, at in (("p", None), ("new", None), ("later", days_ago(3))):
        body = {"patient_id": patient_id, "observed_at": at, "features": {"resting_bp": 130}}
        refused(steward.post(f"{HEART}/scores", json=body))
    assert (service.count("scores"), service.count("summaries")) == (2, 2)


def test_the_interval_widens_with_the_age_of_what_is_carried(steward):
    def width(days):
        steward.score(SEVERE, str(days), days_ago(days))
        interval = steward.score(RESTING | {"age": SEVERE["age"]}, str(days))["interval"]
        return interval["high"] - interval["low"]

    fresh = steward.score(SEVERE)["interval"]
    assert fresh["high"] - fresh["low"] < width(10) < width(300) < width(700)


def test_a_late_or_retracted_visit_changes_the_points_after_it_and_no_receipt(steward):
    steward.score(MILD, "p", days_ago(30))
    resting = steward.score(RESTING, "p", days_ago(10))
    late = steward.score(SEVERE, "p", days_ago(20))
    assert shown(steward)["probability"] == late["probability"] > resting["probability"]
    assert resting.items() <= answered(steward.get(f"/v1/scores/{resting['id']}")).items()
    steward.delete(f"/v1/scores/{late['id']}")
    assert shown(steward)["probability"] == resting["probability"]


def test_a_correction_takes_nothing_from_the_score_that_it_replaces_and_says_so(steward):
    steward.score(SEVERE | {"vessels": 3}, "p", days_ago(2))
    corrected = steward.score(SEVERE, "p", days_ago(2))
    assert corrected["carried_forward"] == []
    assert 'What that gave for "vessels" no longer counts' in corrected["warnings"][0]["message"]


@pytest.mark.parametrize("days", [(3, 9), (9, 9), None])
def test_a_batchs_rows_lend_to_the_same_patients_later_rows(steward, days):
    rows = [{"patient_id": "p", **RESTING}, {"patient_id": "p", **SEVERE}, {"patient_id": "q", **RESTING}]
    for row, day in zip(rows, days or (), strict=False):
        row["observed_at"] = days_ago(day)
    # Rows of one time count in the order sent.
    order = [0, 1, 2] if days == (3, 9) else [1, 0, 2]
    sent = steward.post(
        f"{HEART}/scores/batch", content=as_csv([rows[at] for at in order]), headers={"Accept": "text/csv"}
    )
    results = dict(zip(order, csv.DictReader(io.StringIO(sent.text)), strict=True))
    assert (results[0]["probability"], results[0]["carried_forward"]) == (
        results[1]["probability"],
        "; ".join(CARRIED),
    )
    assert "row 4" in results[2]["error"]
    assert (
        shown(steward)["probability"]
        == steward.score(RESTING, "p")["probability"]
        == float(results[1]["probability"])
    )


def test_outcomes_exports_and_samples_use_the_values_that_the_score_did(steward):
    steward.score(SEVERE, "p", days_ago(14))
    steward.record({steward.score(RESTING, "p")["id"]: 1}, remember=True)
    [exported] = csv.DictReader(io.StringIO(steward.get(f"{HEART}/export").text.lstrip("\ufeff")))
    assert "112" in exported.values()
    assert answered(steward.get(f"{HEART}/samples"))["items"][0]["features"] == SEVERE


def test_the_answer_leaves_out_the_patients_own_samples_as_the_worklist_does(steward):
    own = [
        {"patient_id": "p", "observed_at": f"2024-0{month}-01", **MILD, "outcome": 1} for month in range(1, 7)
    ]
    answered(steward.upload(own, confirm=True), 201)
    assert (
        steward.score(MILD, "p")["probability"]
        == shown(steward)["probability"]
        < steward.score(MILD)["probability"]
    )


def test_the_order_of_arrival_does_not_rest_on_the_clock(steward, monkeypatch):
    steward.score(MILD, "p")

    class SetBack(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) - timedelta(minutes=2)

    monkeypatch.setattr("nearcase.features.scores.single.datetime", SetBack)
    steward.score(SEVERE, "p")
    assert [shown(steward)[name] for name in ("direction", "tier", "alert")] == ["rising", "high", True]
    assert steward.trend("p")["direction"] == "rising"


def test_a_short_horizon_drops_old_vital_signs_and_a_new_diagnosis_is_a_rise(sqlite_url, tmp_path):
    save_bundle(equation_bundle(ACUTE, "acute"), tmp_path / "acute.nearcase")
    with Service(sqlite_url, tmp_path / "acute.nearcase") as service:
        api = service.client("scorer")
        for days, carried in ((20, ["pulse"]), (600, [])):
            api.score({"urea": 10, "pulse": 130}, str(days), days_ago(days), "acute")
            assert api.score({"urea": 10}, str(days), model="acute")["carried_forward"] == carried
        assert [one["lookback_days"] for one in answered(api.get("/v1/models/acute"))["features"]] == [
            30,
            30,
            None,
        ]
        api.score({"urea": 10}, "p", days_ago(9), "acute"), api.score({"stroke": 1}, "p", model="acute")
        trend = api.trend("p", "acute")
    assert (trend["direction"], trend["change"], trend["alert"]) == ("rising", pytest.approx(0.054), True)


def test_an_event_takes_a_patient_off_the_list_until_they_are_seen_again(steward):
    first, last = steward.score(MILD, "p", days_ago(60)), steward.score(SEVERE, "p", days_ago(30))
    steward.score(MILD, "other")
    steward.record({first["id"]: 1})
    assert (shown(steward)["alert"], steward.worklist()["total"]) == (True, 2)
    steward.record({last["id"]: 1})
    assert (shown(steward), steward.worklist()["total"], steward.worklist(show="all")["total"]) == (
        None,
        1,
        2,
    )
    assert [shown(steward, show="all")[name] for name in ("left", "alert")] == ["event", False]
    assert [steward.trend("p")[name] for name in ("left", "alert")] == ["event", False]
    steward.record({last["id"]: 0})
    assert shown(steward)["left"] is None
    dated = {"score_id": first["id"], "outcome": 1, "outcome_at": days_ago(20)}
    answered(steward.post(f"{HEART}/outcomes", json={"outcomes": [dated]}))
    assert shown(steward) is None
    steward.score(SEVERE, "p")
    assert shown(steward)["left"] is None


def test_someone_long_unseen_stays_marked_and_their_alert_has_lapsed(steward):
    steward.score(MILD, "p", "2020-01-01"), steward.score(SEVERE, "p", "2020-03-01")
    assert [shown(steward)[name] for name in ("unseen", "direction", "since", "alert")] == [
        True,
        "rising",
        "2020-01-01T00:00:00Z",
        False,
    ]


def test_the_form_says_what_an_empty_field_will_take(user, api):
    tested = api.score(SEVERE, "p", days_ago(14))
    form = user.open(user.patient("p").links["Score a new visit"])
    assert "If left empty: 112 /min, 1" in form.text
    receipt = user.score({"resting_bp": SEVERE["resting_bp"]}, patient_id="p")
    assert "112 /min carried forward, 1" in receipt.text
    assert api.history("p")[-1]["probability"] == tested["probability"]
