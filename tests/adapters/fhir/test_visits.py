"""A record's visits follow the same rules as those sent as JSON."""

from zoneinfo import ZoneInfo

import pytest

from nearcase.bundle.archive import load_bundle
from nearcase.domain.errors import InvalidInput
from tests.support.records import (
    PATIENT_ID,
    assessment,
    bundle,
    chart_of,
    force_tier,
    hba1c,
    outcome,
    patient,
    send,
    visit,
)
from tests.support.service import answered, days_ago


def assess(client, a1c, when, tests=None, as_of="2024-06-01"):
    return assessment(send(client, bundle(patient(), *visit(a1c, when)[:tests]), as_of=as_of))


def rises(client):
    force_tier(client, "checkup", "high")
    return client.trend(PATIENT_ID, "checkup")["direction"] == "rising"


def test_a_sparse_first_visit_and_a_repeated_last_one_hide_no_rise(client):
    assess(client, 9.0, "2024-01-01", tests=4)
    assess(client, 5.0, "2024-02-01")
    for when in ("2024-03-01", "2024-03-02"):
        assess(client, 9.0, when)
    assert rises(client)


def test_a_reading_with_a_date_alone_follows_that_days_earlier_visit(client):
    assess(client, 5.0, "2024-03-01T09:00:00Z")
    assess(client, 9.0, "2024-03-01")
    assert rises(client)


def test_a_second_record_of_one_time_says_which_score_it_replaced(client):
    first = assess(client, 5.0, "2024-03-01")
    assert f"Replaces score {first['id']}" in str(assess(client, 9.0, "2024-03-01")["note"])


@pytest.mark.parametrize("when", ["2023-10-29T02:15:00", "2024-03-31T02:30:00"])
def test_a_time_that_the_clocks_repeat_or_skip_needs_its_offset(checkup_bundle, when):
    spec, zone = load_bundle(checkup_bundle.read_bytes()).spec, ZoneInfo("Europe/Zurich")
    with pytest.raises(InvalidInput, match="Add its offset"):
        chart_of(spec, bundle(patient(), *visit(6.7, when)), zone=zone)
    assert (
        chart_of(spec, bundle(patient(), *visit(6.7, f"{when}+01:00")), zone=zone).case.observed_at.hour == 1
    )


def test_a_record_takes_nothing_from_other_visits_and_lends_its_readings_with_their_dates(client):
    whole = assess(client, 9.0, "2024-03-01")
    partial = assessment(
        send(
            client,
            bundle(patient(), hba1c(9.0, "2024-04-01"), *visit(9.0, "2024-03-20")[1:4]),
            as_of="2024-06-01",
        )
    )
    assert answered(client.get(f"/v1/scores/{partial['id']}"))["carried_forward"] == []
    later = client.score({"hba1c": 9.5}, PATIENT_ID, "2024-07-01", "checkup")
    measured = answered(client.get(f"/v1/scores/{later['id']}"))["measured_at"]
    assert (measured["bmi"][:10], measured["smoking"][:10]) == ("2024-03-20", "2024-03-01")
    assert client.trend(PATIENT_ID, "checkup")["points"][0]["score_id"] == whole["id"]


def test_a_record_of_a_death_takes_the_patient_off_the_list_until_one_says_otherwise(client):
    def listed():
        return [one["left"] for one in answered(client.get("/v1/models/checkup/worklist?show=all"))["items"]]

    readings = visit(9.0, days_ago(20))
    assessment(send(client, bundle(patient(), *readings)))
    outcome(send(client, bundle(patient(deceasedBoolean=True), *readings)))
    assert listed() == ["died"]
    assert client.score({"hba1c": 9.5}, PATIENT_ID, model="checkup")["warnings"][-1]["code"] == "deceased"
    assert "reported dead" not in str(assessment(send(client, bundle(patient(), *readings))))
    assert listed() == [None]
