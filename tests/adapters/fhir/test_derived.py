import pytest

from tests.support.records import (
    MAY,
    bundle,
    card,
    chart_of,
    hba1c,
    hook_call,
    measured,
    open_chart,
    patient,
    quantity,
    spec_with,
)
from tests.support.service import days_ago

SPEC = spec_with(
    """
    hba1c = {analyte = "hba1c", unit = "%"}
    bmi = {analyte = "bmi"}
    urea = {analyte = "urea", unit = "mmol/L"}
    """
)


def weight(kilograms=81, when=MAY, **more):
    return measured("29463-7", kilograms, "kg", when, **more)


def height(when=MAY):
    return measured("8302-2", 180, "cm", when)


def read(*resources, born="1961-08-20"):
    return chart_of(SPEC, bundle(patient(birthDate=born), hba1c(6.1, "2024-01-01"), *resources))


def test_bmi_is_computed_from_weight_and_height_in_any_units_and_says_so():
    chart = read(measured("29463-7", 185, "[lb_av]"), measured("8302-2", 66.9, "[in_i]", "2021-01-01"))
    assert chart.case.features["bmi"] == pytest.approx(703.07 * 185 / 66.9**2, abs=0.01)
    assert chart.case.observed_at.month == 5
    assert "computed from a weight of 83.91 kg and a height of 169.9 cm" in str(chart.remarks)


@pytest.mark.parametrize(("recorded", "bmi"), [("2023-01-01", 25), (MAY, 31.2), ("2024-05-20", 31.2)])
def test_a_recorded_bmi_counts_unless_the_weight_is_newer(recorded, bmi):
    assert read(weight(), height(), measured("39156-5", 31.2, "kg/m2", recorded)).case.features["bmi"] == bmi


@pytest.mark.parametrize(
    ("born", "measured_on", "is_used"),
    [
        ("1961-08-20", "2008-01-01", False),
        ("2010-08-20", "2023-05-01", False),
        ("2010-08-20", "2024-04-01", True),
        ("2004-08-20", "2020-05-01", False),
    ],
)
def test_a_height_must_still_hold(born, measured_on, is_used):
    assert ("bmi" in read(weight(), height(measured_on), born=born).case.features) == is_used


@pytest.mark.parametrize("wrong", [weight(valueQuantity={"value": 81}), weight(8100), weight(8.1)])
def test_a_newer_weight_that_gives_no_bmi_is_a_warning_and_refuses_nobody(wrong):
    chart = read(wrong, height(), measured("39156-5", 31.2, "kg/m2", "2023-01-01"))
    assert (chart.case.features["bmi"], [one.code for one in chart.warnings]) == (31.2, ["unused_result"])


def test_urea_is_converted_from_a_newer_urea_nitrogen():
    older = measured("22664-7", 4, "mmol/L", "2023-01-01")
    assert read(older, measured("3094-0", 56, "mg/dL")).case.features["urea"] == pytest.approx(
        56 * 0.357, rel=1e-3
    )
    bounded = measured("3094-0", 0, "", valueQuantity=quantity(140.05, "mg/dL", comparator=">"))
    assert read(older, bounded).case.features["urea"] == ">50"


def test_the_templates_fetch_weight_and_height(client):
    resources = [patient(), hba1c(9.8, days_ago(5)), weight(when=days_ago(5)), height(days_ago(900))]
    card(open_chart(client, hook_call(client.http, resources)))
    [score] = client.of_patient(resources[0]["id"], "scores", "checkup").json()["items"]
    assert client.get(f"/v1/scores/{score['id']}").json()["features"]["bmi"] == 25
