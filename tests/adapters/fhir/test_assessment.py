import json
import re
from datetime import datetime

import pytest

from nearcase.domain.spec.horizon import end_of_horizon
from nearcase.features.sites import settings as site_settings
from tests.support.records import (
    MAY,
    PATIENT_ID,
    assessment,
    bundle,
    findings_for_risk,
    force_tier,
    hba1c,
    outcome,
    patient,
    quantity,
    send,
    visit,
)
from tests.support.service import answered, operate

JUNE = "2024-06-01"
AS_JSON = {
    "age": 62, "sex": "female", "hba1c": 6.7, "bmi": 31.2, "waist": 104, "hdl": 1.1 * 38.67,
    "systolic_bp": 138, "diastolic_bp": 84, "smoking": "former",
}  # fmt: skip


def test_a_bundle_gives_the_score_that_its_values_give_as_json_in_percent(client):
    readings = visit(6.7)
    answer = assessment(send(client, bundle(patient(), *readings, *visit(5.2, "2023-05-01")), as_of=JUNE))
    receipt = answered(client.get(f"/v1/scores/{answer['id']}"))
    [prediction] = answer["prediction"]
    assert receipt["features"] == pytest.approx(AS_JSON)
    assert (receipt["patient_id"], receipt["observed_at"]) == (PATIENT_ID, MAY)
    assert prediction["probabilityDecimal"] == pytest.approx(
        100 * client.score(AS_JSON, model="checkup")["probability"]
    )
    ends = re.match(r"Likely range: ([\d.]+)% to ([\d.]+)%", prediction["rationale"]).groups()
    assert [float(end) / 100 for end in ends] == pytest.approx(list(receipt["interval"].values()), abs=0.005)
    assert prediction["whenPeriod"] == {"start": f"{JUNE}T00:00:00Z", "end": f"{JUNE}T00:00:00Z"}
    assert answer["subject"] == {"reference": f"Patient/{PATIENT_ID}"}
    assert sorted(one["reference"] for one in answer["basis"]) == [
        f"{one['resourceType']}/{one['id']}" for one in (*readings, patient())
    ]


@pytest.mark.parametrize(("tier", "code"), [("low", "low"), ("medium", "moderate"), ("high", "high")])
def test_the_sites_tier_is_given_in_fhirs_words(client, tier, code):
    force_tier(client, "checkup", tier)
    [prediction] = assessment(send(client, bundle(patient(), *visit(6.7)), as_of=JUNE))["prediction"]
    system = "http://terminology.hl7.org/CodeSystem/risk-probability"
    assert prediction["qualitativeRisk"]["coding"] == [{"system": system, "code": code}]


def test_notes_name_what_was_skipped_imputed_or_not_final(client):
    inexact = hba1c(0, "2024-05-20", valueQuantity=quantity(14, "%", comparator="ad"))
    record = bundle(patient(), *visit(6.7)[2:], hba1c(6.7, status="preliminary"), inexact)
    notes = " ".join(note["text"] for note in assessment(send(client, record, as_of=JUNE))["note"])
    assert f"HbA1c: skipped 1 given with an unknown comparator: Observation/{inexact['id']}." in notes
    assert '"HbA1c" has a newer result' in notes
    assert '"HbA1c": the reading used is not marked as final' in notes
    assert "Body mass index: missing, so imputed" in notes


def test_fhir_and_json_scores_share_a_trend_under_the_sites_identifier(server, client, site):
    operate(server.database, site_settings.set_patient_id_system, site, "urn:mrn")
    client.score(AS_JSON | {"hba1c": 5.2}, "007", "2024-01-01", model="checkup")
    identifier = {"system": "urn:mrn", "value": "007"}
    answer = assessment(send(client, bundle(patient(identifier=[identifier]), *visit(8.5)), as_of=JUNE))
    trend = client.trend("007", "checkup")
    assert (trend["direction"], trend["points"][1]["score_id"]) == ("rising", answer["id"])
    assert answer["subject"]["identifier"] == identifier


def test_a_patient_without_an_id_is_scored_in_no_trend(client):
    readings = [one | {"subject": {"reference": "urn:uuid:1b2c"}} for one in visit(6.7)]
    answer = assessment(send(client, bundle(("urn:uuid:1b2c", patient(id=None)), *readings), as_of=JUNE))
    assert answer["subject"] == {"reference": "urn:uuid:1b2c"}
    assert {"text": "The Patient has no id, so this score is in no trend."} in answer["note"]


def test_a_retry_with_the_same_key_gets_the_first_answer_and_stores_nothing(client):
    record, headers = bundle(patient(), *visit(6.7)), {"Idempotency-Key": "once"}
    first, second = (assessment(send(client, record, headers=headers, as_of=JUNE)) for _ in range(2))
    assert first == second
    assert len(answered(client.of_patient(PATIENT_ID, "scores", "checkup"))["items"]) == 1


def test_follow_up_gives_the_risk_by_its_horizon(client):
    answer = assessment(send(client, bundle(patient(), *findings_for_risk(110, MAY)), "followed", as_of=JUNE))
    [prediction], receipt = answer["prediction"], answered(client.get(f"/v1/scores/{answer['id']}"))
    assert prediction["outcome"]["text"] == "Stroke, within 5 years"
    assert prediction["whenPeriod"]["end"] == "2029-06-01T00:00:00Z"
    assert prediction["probabilityDecimal"] == pytest.approx(100 * receipt["probability"])


def test_several_classes_give_a_prediction_each_and_a_number_gives_no_probability(client):
    record = bundle(patient(), *findings_for_risk(110, MAY))
    whole, *classes = assessment(send(client, record, "grade", as_of=JUNE))["prediction"]
    shares = {one["outcome"]["text"]: one["probabilityDecimal"] for one in classes}
    assert (whole["outcome"]["text"], list(shares)) == (
        "Grade: other than well, within 30 days",
        ["well", "ill", "critical"],
    )
    assert whole["probabilityDecimal"] == pytest.approx(shares["ill"] + shares["critical"], abs=0.001)
    assert whole["whenPeriod"]["end"] == "2024-07-01T00:00:00Z"

    answer = assessment(send(client, record, "level", as_of=JUNE))
    [prediction], value = answer["prediction"], answered(client.get(f"/v1/scores/{answer['id']}"))["value"]
    assert prediction.keys() == {"outcome", "whenPeriod", "rationale"}
    assert f"{value:.0f} mmHg" in prediction["rationale"]


@pytest.mark.parametrize(
    ("horizon", "end"),
    [
        ("present", "2024-02-29T00"),
        ("36 hours", "2024-03-01T12"),
        ("2 weeks", "2024-03-14T00"),
        ("10 months", "2024-12-29T00"),
        ("1 year", "2025-02-28T00"),
        ("9999 years", "9999-02-28T00"),
    ],
)
def test_a_horizon_follows_the_calendar(horizon, end):
    assert end_of_horizon(datetime.fromisoformat("2024-02-29T00:00Z"), horizon).isoformat().startswith(end)


def test_a_missing_required_feature_is_refused_with_what_was_skipped_and_nothing_of_the_patient(
    client, capfd
):
    withdrawn = hba1c(7.77, id=f"{PATIENT_ID}-a1c", status="entered-in-error")
    text = outcome(send(client, bundle(patient(gender="other"), withdrawn, *visit(0)[1:]), as_of=JUNE))
    assert '"sex": required by this model, but missing. The patient\'s sex' in text
    assert '"hba1c": required' in text
    assert "Skipped: 1 entered in error." in text
    assert not any(secret in text + capfd.readouterr().err for secret in (PATIENT_ID, "1961-08"))
    assert client.of_patient(PATIENT_ID, "scores", "checkup").status_code == 404


@pytest.mark.parametrize(
    ("model", "parameters", "status", "cause"),
    [
        ("checkup", {"asof": JUNE}, 422, "not a parameter"),
        ("checkup", {"as_of": "01/06/2024"}, 422, '"as_of": not a date'),
        ("checkup", {"as_of": "2999-01-01"}, 422, "in the future"),
        ("heart", {}, 422, "has no codes"),
        ("absent", {}, 404, "No such model"),
    ],
)
def test_a_wrong_request_gets_an_operation_outcome(client, model, parameters, status, cause):
    assert cause in outcome(send(client, bundle(patient(), *visit(6.7)), model, **parameters), status)


@pytest.mark.parametrize("path", ["/v1/models/checkup/fhir", "/cds-services/checkup"])
@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("<Bundle/>", 422, "not JSON"),
        ("[" * 65 + "]" * 65, 422, "64 levels"),
        (" " * 10_000_001, 413, "10,000,000 bytes"),
        (json.dumps({"entry": [{}] * 400_000}), 413, "400,000 JSON objects"),
    ],
    ids=["xml", "deep", "large", "many"],
)
def test_a_body_past_a_limit_is_refused(client, path, body, status, cause):
    assert cause in outcome(client.post(path, content=body), status)
