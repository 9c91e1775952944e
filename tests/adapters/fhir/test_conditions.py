from datetime import UTC, datetime

import pytest

from nearcase.adapters.fhir.records.extract import extract_case
from nearcase.adapters.fhir.records.record import FhirRecord
from nearcase.adapters.fhir.records.resources import entries_of_record
from nearcase.domain.reading import CaseReader
from nearcase.domain.results.finding import AsOf
from nearcase.domain.spec.site_terms import SiteTerms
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
CATALOGUED = spec_with(
    'hba1c = {analyte = "hba1c"}\ndiabetes.analyte = "diabetes"\nstroke.analyte = "stroke"'
)
COMPLETE = SiteTerms(has_complete_problem_lists=True)
ICD = "http://hl7.org/fhir/sid/icd-10-cm"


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


def listed(*conditions, unretrieved=(), is_now=False):
    """What a complete problem list says of diabetes and stroke, and the codes of any warnings."""
    entries = entries_of_record(bundle(patient(), hba1c(6.1), *conditions))
    as_of = AsOf(datetime(2024, 6, 1, tzinfo=UTC), UTC, is_now)
    chart = extract_case(
        FhirRecord(entries, None, unretrieved), CaseReader(CATALOGUED), as_of, None, COMPLETE
    )
    return *map(chart.case.features.get, ("diabetes", "stroke")), [one.code for one in chart.warnings]


def coded(code, system, name=""):
    return condition() | {"code": concept(code, system) | {"text": name}}


@pytest.mark.parametrize("diagnosis", [coded("E11.9", ICD), coded("127013003", SNOMED)])
def test_a_diagnosis_in_the_value_set_is_a_yes(diagnosis):
    assert listed(diagnosis) == (1, 0, [])


@pytest.mark.parametrize(
    "conditions",
    [
        [],
        [condition(verification="refuted")],
        [condition(clinical="resolved")],
        [coded("714628002", SNOMED, "Prediabetes")],
        [coded("Z13.1", ICD, "Diabetes check")],
    ],
)
def test_a_complete_list_without_the_diagnosis_is_a_no(conditions):
    assert listed(*conditions) == (0, 0, [])


@pytest.mark.parametrize(
    ("doubtful", "warnings"),
    [
        (condition(verification="provisional"), []),
        (condition(onsetDateTime=None), ["unused_result"]),
        (coded("4711", "urn:local", "Type 2 diabetes"), ["unused_result"]),
        (condition() | {"code": {"text": "Diabetic foot"}}, ["unused_result"]),
    ],
)
def test_a_complete_list_that_may_hold_the_diagnosis_is_no_no(doubtful, warnings):
    assert listed(doubtful) == (None, 0, warnings)


def test_a_list_that_was_not_retrieved_whole_is_no_no_but_may_be_a_yes():
    assert listed(unretrieved={"diabetes"}) == (None, 0, ["not_retrieved"])
    assert listed(condition(), unretrieved={"diabetes"}) == (1, 0, [])


def test_an_active_condition_without_a_date_holds_now():
    assert listed(condition(onsetDateTime=None), is_now=True) == (1, 0, [])


def test_a_stroke_counts_after_it_has_resolved():
    assert listed(condition("230690007", clinical="resolved")) == (0, 1, [])


def test_a_number_with_a_diagnosis_in_its_name_is_no_answer_to_it():
    assert listed(observation("", valueInteger=2) | {"code": {"text": "NIH stroke scale"}}) == (0, 0, [])
