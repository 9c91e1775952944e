"""Synthea's records, and the examples of the FHIR and CDS Hooks specifications."""

import json
from datetime import UTC, datetime

import pytest

from nearcase.adapters.fhir.records.record import FhirRecord
from nearcase.adapters.fhir.records.resources import entries_of_record
from nearcase.domain.errors import InvalidInput
from nearcase.domain.results.finding import AsOf
from nearcase.domain.results.matches import Matches
from nearcase.domain.results.readings import find_reading
from nearcase.domain.spec.site_terms import STANDARD_TERMS
from nearcase.domain.spec.vocabulary import vocabularies_of
from tests.support.records import assessment, bundle, chart_of, open_chart, outcome, send, spec_with
from tests.support.service import answered

NAMES = ("age", "sex", "bmi", "systolic_bp", "hba1c", "total_cholesterol", "hdl", "smoking")
SPEC = spec_with(
    """
    age = {analyte = "age", unit = "years"}
    sex = {analyte = "sex"}
    bmi = {analyte = "bmi", unit = "kg/m2"}
    systolic = {analyte = "systolic_bp", unit = "mmHg"}
    diastolic = {analyte = "diastolic_bp", unit = "mmHg"}
    weight = {analyte = "weight", unit = "kg"}
    height = {analyte = "height", unit = "cm"}
    glucose = {analyte = "glucose", unit = "mg/dL"}
    fasting_glucose = {analyte = "fasting_glucose", unit = "mg/dL"}
    creatinine = {analyte = "creatinine", unit = "umol/L"}
    smoking = {analyte = "smoking"}
    diabetes = {analyte = "diabetes"}
    """
)


@pytest.fixture
def load(shared_file):
    return lambda name: json.loads(shared_file(f"fhir/{name}.json").read_bytes())


@pytest.mark.parametrize(
    ("name", "as_of", "newest", "values"),
    [
        (
            "female-1960-diabetes",
            "2021-06-01",
            "2021-03-15",
            (61, "female", 28.08, 109.92, 7.02, 204.23, 54.49, "former"),
        ),
        (
            "female-1960-diabetes",
            "2020-01-01",
            "2019-03-04",
            (59, "female", 28.08, 116.27, 7.02, 234.75, 57.43, "former"),
        ),
        (
            "male-1941-deceased",
            "2020-01-01",
            "2019-07-22",
            (78, "male", 27.97, 123.33, 5.88, None, None, "never"),
        ),
        (
            "male-1971-low-hba1c",
            "2021-06-01",
            "2021-03-02",
            (49, "male", 30.04, 166.40, 3.01, 162.86, 73.13, "never"),
        ),
        (
            "male-1971-low-hba1c",
            "2020-01-01",
            "2019-12-10",
            (48, "male", 30.04, 158.03, 6.01, 180.71, 75.68, "never"),
        ),
        (
            "male-1981-low-hdl",
            "2021-06-01",
            "2020-12-19",
            (40, "male", 30.29, 125.24, 6.07, 242.77, 29.34, "never"),
        ),
    ],
)
def test_a_synthea_record_is_scored_as_it_is(client, load, name, as_of, newest, values):
    answer = assessment(send(client, load(f"synthea/{name}"), as_of=as_of))
    receipt = answered(client.get(f"/v1/scores/{answer['id']}"))
    assert [receipt["features"].get(name) for name in NAMES] == pytest.approx(values, abs=0.005)
    assert receipt["observed_at"].startswith(newest)
    if receipt["features"]["hba1c"] < 3.1:
        assert any("HbA1c" in note["text"] and "less certain" in note["text"] for note in answer["note"])


@pytest.mark.parametrize(
    ("name", "as_of", "cause"),
    [
        ("male-1941-deceased", "2021-06-01", "deceased"),
        ("male-1981-low-hdl", "2020-01-01", '"hba1c": required'),
    ],
)
def test_a_synthea_record_is_otherwise_refused_with_the_reason(client, load, name, as_of, cause):
    assert cause in outcome(send(client, load(f"synthea/{name}"), as_of=as_of))


@pytest.mark.parametrize(
    ("name", "as_of", "flag"),
    [
        ("female-1960-diabetes", "2020-01-01", 1),
        ("male-1971-low-hba1c", "2020-01-01", 1),
        ("male-1981-low-hdl", "2021-06-01", 1),
        ("male-1981-low-hdl", "2019-01-01", None),
        ("male-1941-deceased", "2020-01-01", None),
    ],
)
def test_synthea_diabetes_counts_from_its_onset_and_prediabetes_never(load, name, as_of, flag):
    chart = chart_of(SPEC, load(f"synthea/{name}"), f"{as_of}T00:00Z")
    assert chart.case.features.get("diabetes") == flag


@pytest.fixture
def with_every_observation(load, shared_file):
    names = sorted(file.stem for file in shared_file("fhir/hl7-r4").glob("observation-*.json"))
    observations = [load(f"hl7-r4/{name}") for name in names]
    lipids = load("hl7-r4/diagnosticreport-example-lipids")
    return lambda who: bundle(load(f"hl7-r4/patient-{who}"), *observations, lipids)


@pytest.mark.parametrize(
    ("who", "as_of", "features"),
    [
        ("example", "2012-09-17", {"age": 37, "systolic": 107, "diastolic": 60, "height": 169.93}),
        ("example", "1999-07-02", {"age": 24, "bmi": 16.2, "height": 169.93}),
        ("example", "2016-03-28", {"age": 41, "weight": 83.91, "height": 169.93}),
        ("example-f001-pieter", "2013-04-02", {"age": 68, "glucose": 113.5}),
    ],
)
def test_hl7s_patients_get_their_own_usable_readings(with_every_observation, who, as_of, features):
    case = chart_of(SPEC, with_every_observation(who), f"{as_of}T23:00Z").case
    assert case.features == pytest.approx({"sex": "male", **features}, abs=0.005)


@pytest.mark.parametrize(
    ("who", "feature", "reason"),
    [
        ("example-f201-roel", 'x = {analyte = "temperature", unit = "°C"}', "entered in error"),
        ("example-f201-roel", 'x = {codes = ["loinc|48643-1"]}', "undated"),
        ("example-b", 'x = {analyte = "total_cholesterol", unit = "mg/dL"}', "undated"),
        ("example-b", 'x = {analyte = "hdl", unit = "mg/dL"}', "undated"),
    ],
)
def test_hl7s_withdrawn_and_undated_readings_are_skipped(with_every_observation, who, feature, reason):
    record = FhirRecord(entries_of_record(with_every_observation(who)))
    matches = Matches(record.translated(UTC), vocabularies_of(spec_with(feature)), STANDARD_TERMS)
    finding = find_reading(matches.vocabularies["x"], matches, AsOf(datetime(2013, 4, 5, tzinfo=UTC), UTC))
    assert finding.value is None
    assert [reason in one.reason for one in finding.skipped] == [True]


def test_hl7s_lipids_convert_by_their_quantities_once_they_are_dated(load):
    report, *results = (
        entry["resource"] for entry in load("hl7-r4/diagnosticreport-example-lipids")["entry"]
    )
    dated = [one | {"effectiveDateTime": report["effectiveDateTime"]} for one in results]
    lipids = {"total_cholesterol": 243.6, "hdl": 50.3, "ldl": 177.9, "triglyceride": 115.1}
    spec = spec_with("\n".join(f'{name} = {{analyte = "{name}", unit = "mg/dL"}}' for name in lipids))
    case = chart_of(spec, bundle(load("hl7-r4/patient-example-b"), *dated), "2012-01-01T00:00Z").case
    assert case.features == pytest.approx(lipids, abs=0.05)


def test_hl7s_dead_patient_is_refused(with_every_observation):
    with pytest.raises(InvalidInput, match="deceased"):
        chart_of(SPEC, with_every_observation("example-c"), "2015-02-15T00:00Z")


def test_the_hook_specifications_calls_lack_what_this_service_needs(client, load):
    assert "prefetch.patient" in outcome(open_chart(client, load("cds-hooks/request-patient-view")), 412)
    assert "patientId" in outcome(open_chart(client, load("cds-hooks/request-patient-view-extension")))
