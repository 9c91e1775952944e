from zoneinfo import ZoneInfo

import pytest

from nearcase.domain.errors import InvalidInput
from tests.support.records import (
    SNOMED,
    bundle,
    chart_of,
    concept,
    hba1c,
    measured,
    observation,
    patient,
    pressure,
    quantity,
    reasons,
    smoking,
    spec_with,
)

SPEC = spec_with(
    """
    hba1c = {analyte = "hba1c", unit = "%"}
    systolic = {analyte = "systolic_bp", unit = "mmHg", lookback_days = 60}
    smoking = {analyte = "smoking"}
    apgar = {codes = ["loinc|9272-6"]}
    """
)
JANUARY = "2024-01-10"


def read(*resources, **options):
    return chart_of(SPEC, bundle(patient(), *resources), **options)


def test_the_latest_reading_counts_by_its_instant_and_not_by_its_text_or_place():
    readings = [hba1c(6.1, "2024-05-01T23:00:00-05:00"), hba1c(9.0, "2024-05-02T08:00:00+08:00"), hba1c(5.0)]
    for order in (readings, readings[::-1]):
        case = read(*order).case
        assert (case.features, case.observed_at.isoformat()) == ({"hba1c": 6.1}, "2024-05-02T04:00:00+00:00")


def beyond(comparator, value, unit="%"):
    return hba1c(0, valueQuantity=quantity(value, unit, comparator=comparator))


def test_a_newer_bound_is_used_and_not_an_older_number():
    assert read(hba1c(5.4, JANUARY), beyond(">", 14)).case.features == {"hba1c": ">14"}
    assert read(beyond("<=", 20, "mmol/mol")).case.features == {"hba1c": "<=3.9816"}


@pytest.mark.parametrize(
    ("other", "agreed"),
    [(hba1c(15), 15), (beyond(">=", 15), ">=15"), (hba1c(6), None), (beyond("<", 4), None)],
)
def test_a_bound_and_another_reading_of_its_time_must_agree(other, agreed):
    for pair in ([beyond(">", 14), other], [other, beyond(">", 14)]):
        assert read(pressure(150, 90, "2024-05-01"), *pair).case.features.get("hba1c") == agreed


def test_each_feature_has_its_own_window_and_the_newest_reading_dates_the_case():
    chart = read(hba1c(6.1, "2022-06-02"), pressure(150, 90, "2024-04-01"))
    assert (chart.case.features, str(chart.case.observed_at.date())) == ({"hba1c": 6.1}, "2022-06-02")
    assert reasons(chart, "systolic") == ["older than the look-back window"]
    assert read(hba1c(6.1, "2022-06-01"), pressure(150, 90, "2024-04-02")).case.features == {"systolic": 150}


@pytest.mark.parametrize(
    "when",
    [
        {"effectiveInstant": "2024-05-03T10:00:00.000Z"},
        {"effectiveInstant": "2024-05-03 12:00:00+0200"},
        {"effectivePeriod": {"start": "2024-05-03T10:00:00Z"}},
        {"effectivePeriod": {"start": "2024-05-02T10:00:00Z", "end": "2024-05-03T10:00:00Z"}},
    ],
)
def test_an_instant_or_a_period_dates_a_reading(when):
    assert read(hba1c(6.1, None, **when)).case.observed_at.isoformat() == "2024-05-03T10:00:00+00:00"


def test_a_date_without_a_zone_is_in_the_servers():
    case = read(hba1c(6.1, "2024-05-03"), zone=ZoneInfo("Asia/Shanghai")).case
    assert case.observed_at.isoformat() == "2024-05-02T16:00:00+00:00"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"status": "cancelled"}, "cancelled"),
        ({"status": "entered-in-error"}, "entered in error"),
        ({"status": "Canceled"}, "with a status that is not defined"),
        ({"valueQuantity": None, "dataAbsentReason": concept("error")}, "with its value absent"),
        ({"valueQuantity": {"unit": "%"}}, "with its value absent"),
        ({"valueQuantity": quantity(14, "%", comparator="ad")}, "given with an unknown comparator"),
        ({"valueQuantity": None, "valueString": "see note"}, "with a value of the wrong kind"),
        ({"effectiveDateTime": None, "issued": "2024-05-01T00:00:00Z"}, "undated, or with no readable day"),
        ({"effectiveDateTime": "2024-05"}, "undated, or with no readable day"),
        ({"effectiveDateTime": "2024-02-30"}, "undated, or with no readable day"),
        ({"effectiveDateTime": "2024-06-01T00:00:01Z"}, "dated after the time assessed"),
        ({"subject": {"reference": "Patient/other"}}, "another subject's"),
        ({"focus": [{"reference": "Patient/fetus"}]}, "another subject's"),
        ({"subject": None}, "without a subject"),
        ({"code": concept("4548-4", "urn:local")}, "coded in another system"),
        ({"modifierExtension": [{"url": "urn:goal"}]}, "with an unknown modifier extension"),
    ],
)
def test_an_unusable_reading_is_listed_and_hides_no_older_one(change, reason):
    chart = read(hba1c(6.1, JANUARY), hba1c(9.9) | change)
    assert (chart.case.features, reasons(chart, "hba1c")) == ({"hba1c": 6.1}, [reason])
    assert str(chart.case.observed_at.date()) == JANUARY


@pytest.mark.parametrize(
    ("sent", "percent"),
    [
        (quantity(48, "mmol/mol"), 0.09148 * 48 + 2.152),
        ({"value": 48, "unit": "mmol/mol"}, 0.09148 * 48 + 2.152),
        ({"value": 6.5, "code": "%", "unit": "% of total Hgb"}, 6.5),
        ({"value": 6.5, "system": SNOMED, "code": "118582008", "unit": "%"}, 6.5),
    ],
)
def test_the_quantity_and_not_the_code_gives_the_unit(sent, percent):
    assert read(hba1c(0, valueQuantity=sent)).case.features == {"hba1c": pytest.approx(percent)}


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (quantity(48, "%"), "above the possible range"),
        (quantity(float("nan"), "%"), "not a finite number"),
        (quantity(6.5, "mg/dL"), "does not fit"),
        ({"value": 6.5}, "states no unit"),
        (quantity(20, "%") | {"unit": "mmol/mol"}, 'one unit in "code" and another in "unit"'),
    ],
)
def test_a_wrong_latest_reading_is_refused_and_a_wrong_older_one_does_no_harm(sent, cause):
    spec = spec_with('hba1c = {analyte = "hba1c", unit = "%", required = true}')
    with pytest.raises(InvalidInput, match=f'"hba1c": .*{cause}'):
        chart_of(spec, bundle(patient(), hba1c(6.1, JANUARY), hba1c(0, valueQuantity=sent)))
    assert read(hba1c(6.1), hba1c(0, JANUARY, valueQuantity=sent)).case.features == {"hba1c": 6.1}


@pytest.mark.parametrize("value", [{"valueInteger": 0}, {"valueQuantity": quantity(0, "{score}")}])
def test_a_plain_number_needs_no_unit_and_zero_is_a_value(value):
    assert read(observation("9272-6", **value)).case.features == {"apgar": 0}


def test_blood_pressure_is_found_by_its_components_code_or_on_its_own():
    panel = pressure(138, 84)
    assert read(panel).case.features == {"systolic": 138}
    assert read(panel | {"component": panel["component"][::-1]}).case.features == {"systolic": 138}
    assert read(measured("8480-6", 16, "kPa")).case.features == {"systolic": pytest.approx(120, abs=0.1)}


def test_one_result_in_two_units_is_one_reading_in_either_order():
    pair = [hba1c(6.5), measured("59261-8", 48, "mmol/mol")]
    assert read(*pair).case.features == read(*pair[::-1]).case.features == {"hba1c": pytest.approx(6.54304)}


def test_of_two_readings_at_one_time_a_correction_counts_and_otherwise_neither():
    assert read(hba1c(9.0), hba1c(6.1, status="corrected")).case.features == {"hba1c": 6.1}
    assert read(hba1c(9.0, status="preliminary"), hba1c(6.1)).case.features == {"hba1c": 6.1}
    chart = read(hba1c(9.0), hba1c(6.1), hba1c(5.0, JANUARY), pressure(138, 84))
    assert chart.case.features == {"systolic": 138}
    assert reasons(chart, "hba1c") == ["in conflict with another of the same time"] * 2


@pytest.mark.parametrize(
    ("answer", "category"), [("266919005", "never"), ("8517006", "former"), ("449868002", "current")]
)
def test_a_coded_answer_maps_through_the_spec(answer, category):
    assert read(smoking(answer)).case.features == {"smoking": category}


def test_an_unmapped_answer_does_not_revive_the_one_that_it_replaced():
    chart = read(hba1c(6.1), smoking("266919005", JANUARY), smoking("not-in-the-spec"))
    assert "smoking" not in chart.case.features
    assert reasons(chart, "smoking") == ["with an answer that the spec does not map"]
