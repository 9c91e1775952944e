"""An older value never quietly stands in for a newer one."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from nearcase.adapters.fhir.records.extract import extract_case
from nearcase.adapters.fhir.records.record import MOST_HEADINGS, FhirRecord
from nearcase.adapters.fhir.records.resources import entries_of_record
from nearcase.bundle.archive import load_bundle, save_bundle
from nearcase.domain.errors import TooLarge
from nearcase.domain.reading import CaseReader
from nearcase.domain.results.finding import AsOf
from nearcase.features.versions import registry
from tests.support.records import (
    PATIENT_ID,
    assessment,
    bundle,
    card,
    chart_of,
    concept,
    force_tier,
    hba1c,
    hook_call,
    measured,
    observation,
    open_chart,
    patient,
    pressure,
    quantity,
    send,
    smoking,
    spec_with,
    visit,
)
from tests.support.service import Service, answered, days_ago, operate

SPEC = spec_with(
    """
    hba1c = {analyte = "hba1c", unit = "%"}
    systolic = {analyte = "systolic_bp"}
    smoking = {analyte = "smoking"}
    """
)
OLD, NEW = "2023-01-18", "2024-05-27"


def named(name, code="1558", system="urn:lab"):
    return {"coding": [{"system": system, "code": code, "display": name}]}


def read(*resources, spec=SPEC):
    return chart_of(spec, bundle(patient(), pressure(138, 84, OLD), *resources))


def codes_of(chart):
    return [notice.code for notice in chart.warnings]


UNREADABLE = {
    "text": {"valueQuantity": None, "valueString": "see comment"},
    "text with a unit that does not fit": {"valueQuantity": None, "valueString": "9.8 mg/dL"},
    "text with two numbers": {"valueQuantity": None, "valueString": "9.8 % (84 mmol/mol)"},
    "text that is impossible": {"valueQuantity": None, "valueString": "84"},
    "a range": {"valueQuantity": None, "valueRange": {"low": quantity(9, "%"), "high": quantity(10, "%")}},
    "a word": {"valueQuantity": None, "valueCodeableConcept": {"text": "High"}},
    "masked": {"valueQuantity": None, "dataAbsentReason": concept("masked")},
    "an unknown comparator": {"valueQuantity": quantity(14, "%", comparator="ad")},
    "an unknown status": {"status": "Final"},
    "a modifier": {"modifierExtension": [{"url": "urn:x"}]},
    "no subject": {"subject": None},
    "no date": {"effectiveDateTime": None},
    "only the date of issue": {"effectiveDateTime": None, "issued": f"{NEW}T08:00:00Z"},
    "only a month": {"effectiveDateTime": "2024-05"},
    "the code in another system": {"code": concept("4548-4", "LN")},
    "a local code": {"code": named("Hemoglobin A1C, POC")},
    "no code": {"code": {"text": "HbA1c"}},
    "another scale": {
        "code": named("Hemoglobin A1c in Blood by JDS/JSCC protocol", "62388-4", "http://loinc.org")
    },
}


@pytest.mark.parametrize("change", UNREADABLE.values(), ids=UNREADABLE)
def test_a_newer_result_that_cannot_be_used_is_a_warning_with_or_without_an_older_one(change):
    newer = hba1c(9.8, NEW) | change
    with_older, alone = read(hba1c(5.4, OLD), newer), read(newer)
    assert (with_older.case.features["hba1c"], codes_of(with_older)) == (5.4, ["unused_result"])
    assert f"An older one stands in, of {OLD}" in with_older.warnings[0].message
    assert ("hba1c" in alone.case.features, codes_of(alone)) == (False, ["unused_result"])


@pytest.mark.parametrize("change", [one for name, one in UNREADABLE.items() if name != "no date"])
def test_the_same_result_is_no_warning_once_a_newer_one_is_read(change):
    assert codes_of(read(hba1c(9.8, NEW) | change, hba1c(5.4, "2024-06-01"))) == []


@pytest.mark.parametrize(
    "change",
    [
        {"status": "cancelled"},
        {"status": "entered-in-error"},
        {"status": "registered", "valueQuantity": None},
        {"valueQuantity": None, "dataAbsentReason": concept("not-performed")},
        {"subject": {"reference": "Patient/other"}},
        {"effectiveDateTime": "2024-07-01"},
        {"code": named("HbA1c goal")},
        {"code": named("HbA1c"), "status": "cancelled"},
        {"code": named("HbA1c"), "valueQuantity": quantity(230, "mg/dL")},
        {"code": named("HbA1c"), "valueQuantity": "malformed"},
        {"code": named("Haematocrit")},
    ],
)
def test_what_is_no_result_of_this_patients_is_no_warning(change):
    chart = read(hba1c(5.4, OLD), hba1c(9.8, NEW) | change)
    assert (chart.case.features["hba1c"], codes_of(chart)) == (5.4, [])


@pytest.mark.parametrize(
    ("code", "text", "value"),
    [
        ("4548-4", ">14", ">14"),
        ("4548-4", "≥ 14.0 %", ">=14"),
        ("17856-6", "9,8%", 9.8),
        ("4548-4", "48 mmol/mol", pytest.approx(6.543, abs=0.001)),
        ("59261-8", "<20", "<3.9816"),
    ],
)
def test_text_that_is_just_a_number_or_a_bound_is_used(code, text, value):
    chart = read(hba1c(5.4, OLD), observation(code, NEW, valueString=text))
    assert (chart.case.features["hba1c"], codes_of(chart)) == (value, [])


@pytest.mark.parametrize(
    "sent", [{"value": 9.8}, quantity(9.8, "mg/dL"), quantity(20, "%") | {"unit": "mmol/mol"}]
)
def test_an_optional_feature_without_a_fitting_unit_is_left_out_and_named(sent):
    chart = read(hba1c(5.4, OLD), hba1c(0, NEW, valueQuantity=sent))
    [warning] = chart.warnings
    assert (chart.case.features, warning.code) == ({"systolic": 138}, "unused_result")
    assert '"hba1c" has a result that could not be used (without a unit that fits)' in warning.message


def test_a_conflict_or_an_unmapped_answer_is_a_warning_and_an_answer_of_unknown_is_not():
    assert codes_of(read(hba1c(5.4, NEW), hba1c(9.8, NEW))) == ["unused_result"]
    assert codes_of(read(smoking("266919005", OLD), smoking("local", NEW))) == ["unused_result"]
    unknown = read(smoking("266919005", OLD), smoking("266927001", NEW))
    assert ("smoking" in unknown.case.features, codes_of(unknown)) == (False, [])


def test_a_feature_without_an_analyte_is_known_by_its_own_names():
    spec = spec_with(
        'systolic = {analyte = "systolic_bp"}\nlactate = {unit = "mmol/L", codes = ["loinc|2524-7"]}'
    )
    newer = measured("", 6.1, "mmol/L", NEW)
    assert codes_of(read(newer | {"code": named("POC Lactate")}, spec=spec)) == ["unused_result"]
    assert codes_of(read(newer | {"code": named("Lactate, CSF")}, spec=spec)) == []


def test_a_clock_that_runs_fast_hides_no_result():
    def read_now(hours):
        now = datetime.now(UTC)
        record = bundle(
            patient(), hba1c(5.4, days_ago(500)), hba1c(9.8, (now + timedelta(hours=hours)).isoformat())
        )
        chart = extract_case(
            FhirRecord(entries_of_record(record)), CaseReader(SPEC), AsOf(now, UTC, is_now=True), None
        )
        return chart.case.features["hba1c"], codes_of(chart)

    assert (read_now(8), read_now(48)) == ((9.8, []), (5.4, ["unused_result"]))


def test_a_record_with_too_many_different_codes_is_refused():
    parts = [{"code": {"text": f"HbA1c {number}"}} for number in range(MOST_HEADINGS)]
    with pytest.raises(TooLarge, match="20,000 different codes"):
        read(hba1c(6.1, component=parts))


def old_record(*newer):
    return [patient(), *visit(5.4, days_ago(500)), *newer]


def receipt_of(client, resources):
    return answered(client.get(f"/v1/scores/{assessment(send(client, bundle(*resources)))['id']}"))


def test_a_newer_hba1c_under_another_code_gives_the_same_score(client):
    usual, other = (
        receipt_of(client, old_record(measured(code, 9.8, "%", days_ago(5))))
        for code in ("4548-4", "17855-8")
    )
    assert (other["probability"], other["tier"]) == (usual["probability"], "high")


def test_a_score_with_an_unused_result_is_low_nowhere_even_under_new_cut_offs(client):
    assert receipt_of(client, old_record())["tier"] == "low"
    resources = old_record(observation("4548-4", days_ago(5), valueString="see comment"))
    shown = card(open_chart(client, hook_call(client.http, resources), "checkup"))
    assert "low" not in shown["summary"]
    assert "HbA1c" in shown["summary"]
    sent = assessment(send(client, bundle(*resources)))
    assert sent["prediction"][0]["qualitativeRisk"]["text"] == "moderate"

    force_tier(client, "checkup", "low")
    receipt = answered(client.get(f"/v1/scores/{sent['id']}"))
    assert receipt["probability"] < receipt["tiers"]["low_below"]
    assert receipt["warnings"][0]["code"] == "unused_result"
    history = answered(client.of_patient(PATIENT_ID, "scores", "checkup"))["items"]
    [point] = client.trend(PATIENT_ID, "checkup")["points"]
    [row] = answered(client.get("/v1/models/checkup/worklist"))["items"]
    assert [one["tier"] for one in (receipt, history[-1], point, row)] == ["medium"] * 4
    assert (point["unused_result"], row["unused_result"]) == (True, True)


def test_nor_is_it_low_under_a_new_version_of_the_model(sqlite_url, checkup_bundle, tmp_path):
    first = load_bundle(checkup_bundle.read_bytes())
    second = replace(first, spec=replace(first.spec, title="Second"))
    save_bundle(second, tmp_path / "second")
    with Service(sqlite_url, checkup_bundle) as service:
        client = service.client("steward")
        receipt_of(client, old_record(observation("4548-4", days_ago(5), valueString="see comment")))
        service.register(tmp_path / "second")
        operate(service.database, registry.activate, "checkup", second.version)
        assert answered(client.get("/v1/models/checkup"))["version"] == second.version
        [point] = client.trend(PATIENT_ID, "checkup")["points"]
        [row] = answered(client.get("/v1/models/checkup/worklist"))["items"]
    assert (point["tier"], row["tier"]) == ("medium", "medium")


def test_a_later_visit_that_came_earlier_hides_no_warning_from_the_worklist(client):
    client.score({"age": 62, "sex": "female", "hba1c": 5.4}, PATIENT_ID, days_ago(100), model="checkup")
    receipt_of(client, old_record(observation("4548-4", days_ago(5), valueString="see comment")))
    [row] = answered(client.get("/v1/models/checkup/worklist"))["items"]
    assert (row["unused_result"], row["tier"]) == (True, "medium")


def test_every_remark_is_on_the_receipt(client):
    cancelled = hba1c(9.8, days_ago(5), status="cancelled")
    remarks = {one["message"]: one["code"] for one in receipt_of(client, old_record(cancelled))["remarks"]}
    assert remarks[f"HbA1c: skipped 1 cancelled: Observation/{cancelled['id']}."] == "skipped"
    assert list(remarks.values()) == ["skipped", "missing"]


@pytest.mark.parametrize(
    ("model", "name", "code", "value"), [("risk", "glucose", "2339-0", 15), ("checkup", "hdl", "2085-9", 3)]
)
def test_a_value_that_only_the_sickest_have_is_scored_as_unfamiliar(client, model, name, code, value):
    record = [patient(), *visit(6.7, days_ago(9)), measured(code, value, "mg/dL", days_ago(5))]
    sent = assessment(send(client, bundle(*record), model))
    warnings = answered(client.get(f"/v1/scores/{sent['id']}"))["warnings"]
    assert [one["code"] for one in warnings if f'"{name}"' in one["message"]] == ["unfamiliar"]
