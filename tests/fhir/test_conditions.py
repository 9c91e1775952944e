import pytest

from tests.support.records import (
    SNOMED,
    bundle,
    chart_of,
    concept,
    condition,
    hba1c,
    observation,
    patient,
    reasons,
    spec_with,
)

SPEC = spec_with(
    """
    diabetes = {kind = "flag", codes = ["snomed|44054006", "loinc|33248-6"]}
    hba1c = {analyte = "hba1c", unit = "%"}
    """
)


def read(*resources):
    return chart_of(SPEC, bundle(patient(), hba1c(6.1, "2024-01-10"), *resources))


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"onsetDateTime": "1999"},
        {"onsetDateTime": "2024", "recordedDate": "2024-03-01"},
        {"onsetDateTime": None, "onsetAge": {"value": 40}, "recordedDate": "2024-05-30"},
        {"onsetDateTime": None, "onsetPeriod": {"start": "2020-01-01"}},
        {"verificationStatus": None, "clinicalStatus": None},
        {"clinical": "resolved", "abatementDateTime": "2024-07-01"},
    ],
)
def test_a_condition_standing_at_the_time_is_a_yes_and_makes_no_reading_look_new(change):
    case = read(condition(**change)).case
    assert (case.features["diabetes"], str(case.observed_at.date())) == (1, "2024-01-10")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"verification": "refuted"}, "refuted"),
        ({"verification": "entered-in-error"}, "entered in error"),
        ({"verification": "differential"}, "not confirmed"),
        ({"clinical": "resolved"}, "no longer active"),
        ({"abatementDateTime": "2020-01-01"}, "no longer active"),
        ({"onsetDateTime": "2024-06-02"}, "dated after the time assessed"),
        ({"onsetDateTime": "2024"}, "undated, or with no readable day"),
        ({"onsetDateTime": None}, "undated, or with no readable day"),
        ({"subject": {"reference": "Patient/mother"}}, "another subject's"),
    ],
)
def test_any_other_condition_is_listed_and_is_neither_yes_nor_no(change, reason):
    chart = read(condition(**change))
    assert ("diabetes" in chart.case.features, reasons(chart, "diabetes")) == (False, [reason])


def test_the_absence_of_a_condition_is_not_a_no():
    assert "diabetes" not in read(condition("38341003")).case.features


@pytest.mark.parametrize(
    ("answer", "flag"),
    [
        ({"valueBoolean": False}, 0),
        ({"valueCodeableConcept": concept("LA32-8")}, 0),
        ({"valueCodeableConcept": concept("373066001", SNOMED)}, 1),
    ],
)
def test_an_observation_says_yes_or_no_but_does_not_overrule_a_condition(answer, flag):
    assert read(observation("33248-6", **answer)).case.features["diabetes"] == flag
    assert read(observation("33248-6", **answer), condition()).case.features["diabetes"] == 1
