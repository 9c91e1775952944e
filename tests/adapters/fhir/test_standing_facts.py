"""A smoking status holds until it is restated, and dates no visit."""

import pytest

from tests.support.records import (
    PATIENT_ID,
    bundle,
    card,
    chart_of,
    concept,
    hba1c,
    hook_call,
    measured,
    observation,
    open_chart,
    patient,
    smoking,
    spec_with,
)
from tests.support.service import days_ago

SPEC = spec_with(
    """
    hba1c = {analyte = "hba1c", unit = "%"}
    smoking = {analyte = "smoking"}
    height = {analyte = "height", unit = "cm"}
    drinks = {codes = ["urn:local|drinks"]}
    """
)
FORMER, CURRENT, VISIT = "8517006", "449868002", "2022-10-10"


def read(*resources):
    case = chart_of(SPEC, bundle(patient(), hba1c(6.1, VISIT), *resources)).case
    assert str(case.observed_at.date()) == VISIT
    return case.features


@pytest.mark.parametrize(
    "when",
    [
        {"effectiveDateTime": "2024-05-30"},
        {"effectivePeriod": {"end": "2024-06-01"}},
        {"effectivePeriod": {"end": "2024-06-01"}, "issued": "2019-03-02T10:00:00Z"},
        {"effectivePeriod": {"end": "2025-01-01"}, "issued": "2024-03-02T10:00:00Z"},
        {"issued": "2024-03-02T10:00:00Z"},
        {"effectivePeriod": {"start": "1985"}},
        {"effectivePeriod": {"start": "1985-06-01"}, "issued": "2025-01-01T00:00:00Z"},
    ],
)
def test_a_status_in_force_is_used_and_makes_no_old_result_look_new(when):
    assert read(smoking(FORMER, None) | when)["smoking"] == "former"


@pytest.mark.parametrize(
    "when",
    [
        {"effectivePeriod": {"start": "1985", "end": "2001-01-01"}, "issued": "2024-03-02T10:00:00Z"},
        {"effectivePeriod": {"start": "2024-07-01"}},
    ],
)
def test_a_status_that_ended_long_ago_or_has_not_begun_is_not_used(when):
    assert "smoking" not in read(smoking(CURRENT, None) | when)


def test_of_two_periods_that_were_issued_together_the_later_counts():
    issued = {"issued": "2024-03-02T10:00:00Z"}
    until = smoking(CURRENT, None) | issued | {"effectivePeriod": {"start": "1985", "end": "2023-05-01"}}
    since = smoking(FORMER, None) | issued | {"effectivePeriod": {"start": "2023-05-01"}}
    assert read(until, since)["smoking"] == read(since, until)["smoking"] == "former"


def test_a_height_and_any_social_history_are_standing_facts_too():
    drinks = observation("", valueInteger=2, category=[concept("social-history", "urn:any")])
    found = read(measured("8302-2", 170, "cm"), drinks | {"code": concept("drinks", "urn:local")})
    assert found == {"hba1c": 6.1, "height": 170, "drinks": 2}


def test_opening_a_chart_on_another_day_adds_no_point(client):
    result, status = (
        hba1c(6.1, days_ago(600)),
        smoking(FORMER, None) | {"issued": f"{days_ago(700)}T10:00:00Z"},
    )
    for day in (days_ago(1), days_ago(0)):
        resources = [patient(), result, status | {"effectivePeriod": {"end": day}}]
        card(open_chart(client, hook_call(client.http, resources)))
    [score] = client.of_patient(PATIENT_ID, "scores", "checkup").json()["items"]
    assert score["observed_at"].startswith(days_ago(600))
    assert "smoking" not in score["imputed"]


def test_a_status_stands_until_it_is_restated():
    assert read(smoking(CURRENT, None) | {"issued": "2019-03-02T10:00:00Z"})["smoking"] == "current"
