"""Records whose links, statuses and searches say more than their values do."""

from datetime import UTC, datetime

import pytest

from nearcase.adapters.fhir.records.extract import extract_case
from nearcase.adapters.fhir.records.record import FhirRecord
from nearcase.adapters.fhir.records.resources import entries_of_record
from nearcase.domain.errors import InvalidInput
from nearcase.domain.reading import CaseReader
from nearcase.domain.results.finding import AsOf
from nearcase.domain.spec.site_terms import SiteTerms
from nearcase.features.sites.settings import configure_feeds
from tests.support.records import (
    assessment,
    bundle,
    card,
    concept,
    condition,
    hba1c,
    hook_call,
    measured,
    open_chart,
    patient,
    send,
    spec_with,
    visit,
)
from tests.support.service import days_ago

ICD10 = "http://hl7.org/fhir/sid/icd-10-cm"
SPEC = spec_with(
    """
    age = {analyte = "age", unit = "years"}
    hba1c = {analyte = "hba1c", unit = "%"}
    egfr = {analyte = "egfr", unit = "mL/min/1.73m2"}
    diabetes = {analyte = "diabetes"}
    stroke = {analyte = "stroke"}
    kidney_disease = {analyte = "kidney_disease"}
    """
)


def features_of(*resources, is_now=False, **terms):
    record = FhirRecord(entries_of_record(bundle(*resources)))
    as_of = AsOf(datetime(2024, 6, 1, tzinfo=UTC), UTC, is_now)
    return extract_case(record, CaseReader(SPEC), as_of, None, SiteTerms(**terms)).case.features


def test_the_results_of_a_record_that_this_one_replaces_count_and_the_old_record_is_refused():
    old = patient(
        id="old", active=False, link=[{"type": "replaced-by", "other": {"reference": "Patient/pat-7731"}}]
    )
    new = patient(link=[{"type": "replaces", "other": {"reference": "Patient/old"}}])
    newest = hba1c(10.5, subject={"reference": "Patient/old"})
    for patients in ([new], [old, new]):
        assert features_of(*patients, hba1c(5, "2023-01-01"), newest)["hba1c"] == 10.5
    with pytest.raises(InvalidInput, match="replaced by another"):
        features_of(old, newest)


def test_a_status_that_is_only_said_to_be_absent_is_no_status():
    absent = {
        "extension": [
            {"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason", "valueCode": "unknown"}
        ]
    }
    for status in (
        absent,
        {"coding": [absent]},
        concept("unknown", "http://terminology.hl7.org/CodeSystem/data-absent-reason"),
    ):
        diagnosis = condition(clinicalStatus=status, verificationStatus=status)
        assert features_of(patient(), hba1c(6), diagnosis, has_complete_problem_lists=True)["diabetes"] == 1


@pytest.mark.parametrize(
    ("code", "name", "value"),
    [
        ("I12.9", "kidney_disease", 1),
        ("I13.0", "kidney_disease", 1),
        ("Z86.73", "stroke", None),
        ("J45", "stroke", 0),
    ],
)
def test_a_code_that_may_mean_a_diagnosis_is_never_a_no(code, name, value):
    diagnosis = condition() | {"code": concept(code, ICD10)}
    assert features_of(patient(), hba1c(6), diagnosis, has_complete_problem_lists=True).get(name) == value


def test_a_record_with_only_an_undated_diagnosis_is_scored():
    assert features_of(patient(), condition(onsetDateTime=None), is_now=True) == {"age": 62, "diabetes": 1}


def test_of_two_egfrs_of_one_time_that_by_creatinine_counts():
    readings = [
        measured(code, value, "mL/min/{1.73_m2}") for code, value in (("50210-4", 41), ("98979-8", 58))
    ]
    assert features_of(patient(), *readings)["egfr"] == 58


@pytest.mark.parametrize(
    "failure",
    [
        {"resource": {"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]}},
        {"response": {"status": "500 Internal Server Error"}},
    ],
)
def test_a_search_that_failed_within_a_posted_record_is_not_taken_for_a_no(feed, feed_server, site, failure):
    feed_server.operate(configure_feeds, site, "", has_complete_problem_lists=True)
    record = bundle(patient(), *visit(6, days_ago(1)), measured("2093-3", 200, "mg/dL", days_ago(1)))
    record["entry"].append(failure)
    assessment(send(feed, record, "framingham"))
    receipt = feed.receipt("pat-7731")
    assert "diabetes" not in receipt["features"]
    assert any("not retrieved" in one["message"] for one in receipt["warnings"])


def test_a_site_can_accept_a_warning_that_comes_with_every_search(feed, feed_server, site):
    call = hook_call(feed.http, [patient(), *visit(5, days_ago(1))])
    issue = {"severity": "warning", "code": "suppressed", "details": concept("4119", "urn:oid:1.2")}
    call["prefetch"]["observations-hba1c"]["entry"].append(
        {"resource": {"resourceType": "OperationOutcome", "issue": [issue]}}
    )
    for accepted, is_doubted in ((("59204",), True), (("4119",), False)):
        feed_server.operate(configure_feeds, site, "", accepted_warnings=accepted)
        card(open_chart(feed, call))
        assert feed.listed("checkup")["pat-7731"]["unused_result"] is is_doubted
