from uuid import UUID

from tests.support import records
from tests.support.bundles import swiss_rows
from tests.support.console import HEART_PAGES, Visitor
from tests.support.service import HEART, SEVERE, Service, answered


def test_a_site_without_scores_is_told_of_no_upload_and_no_drift(user):
    text = user.open(f"{HEART_PAGES}/quality").text
    assert "Nobody is scored yet" in text
    assert "Your site has recorded none" in text
    assert "last upload" not in text
    assert "No drift is seen" not in text


def test_the_drift_table_stays_after_an_upload(user, api):
    api.batch(swiss_rows()[:40])
    answered(api.upload(swiss_rows()[40:100]), 201)
    text = user.open(f"{HEART_PAGES}/quality").text
    assert "Feature Your uploaded rows Latest patients" in text
    assert "once ten have been scored" not in text


def test_every_recorded_outcome_counts_or_has_its_reason(user, api):
    def sent(patient, visit="2025-01-01", **more):
        return {"score_id": api.score(SEVERE, patient, visit)["id"], "outcome": 1, **more}

    answered(api.upload([{"patient_id": "held", "observed_at": "2025-01-01", **SEVERE, "outcome": 1}]), 201)
    outcomes = [sent("gone"), sent("held"), sent("twice"), sent("twice"), sent("twice", "2025-03-01")]
    outcomes += [sent(f"past{number}", outcome_at="2025-06-01") for number in range(3)]
    answered(api.post(f"{HEART}/outcomes", json={"outcomes": outcomes}))
    assert api.delete(f"/v1/scores/{outcomes[0]['score_id']}").is_success
    quality = answered(api.get(f"{HEART}/quality"))
    assert (quality["outcomes"], quality["not_counted"]["count"]) == (1, 7)
    assert {one["code"]: one["count"] for one in quality["not_counted"]["reasons"]} == {
        "scored_after_outcome": 3,
        "retracted": 1,
        "already_remembered": 1,
        "scored_again": 1,
        "same_patient": 1,
    }
    text = user.open(f"{HEART_PAGES}/quality").text
    assert "7 recorded outcomes do not count. 3: The score was made after the outcome." in text
    assert "Your site has recorded 8, of which 1 counts." in text


def test_responses_to_cards_are_counted(user, api):
    card = str(UUID(api.score(SEVERE, "p")["id"]))
    responses = [
        {"card": card, "outcome": outcome, "outcomeTimestamp": f"2024-05-01T09:0{minute}:00Z"}
        for minute, outcome in enumerate(["accepted", "overridden", "overridden", "overridden"])
    ]
    answered(api.post("/cds-services/heart/feedback", json={"feedback": responses}))
    assert "Accepted 1 25.0% Overridden 3 75.0% No reason given 3" in user.open(f"{HEART_PAGES}/quality").text


def test_a_code_that_the_model_cannot_read_is_listed_as_text(sqlite_url, checkup_bundle):
    def local(code, display):
        coding = {"system": "urn:lab", "code": code, "display": display}
        return records.measured(code, 1.2, "mmol/L") | {"code": {"coding": [coding]}}

    record = records.bundle(
        records.patient(), local("HDL", "HDL cholesterol"), local("K", "<b>Potassium</b>")
    )
    with Service(sqlite_url, checkup_bundle) as service:
        api = service.client("steward")
        for _ in range(2):
            records.send(api, record)
        page = Visitor(service, api.key).open("/console/models/checkup/codes")
    likely, others = page.text.split("Other codes")
    assert "urn:lab|HDL, in mmol/L This test or finding HDL cholesterol 2" in likely
    assert "<b>Potassium</b>" in others
