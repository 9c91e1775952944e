import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.records import (
    PATIENT_ID,
    card,
    findings_for_risk,
    hook_call,
    open_chart,
    outcome,
    patient,
)
from tests.support.service import Client, Service, answered, days_ago

EXAMPLE = Path(__file__).parents[4] / "shared" / "fhir" / "cds-hooks" / "feedback-accepted.json"
COMMENT = "=1+1 <b>On dialysis</b>'); --\n第二行"


def new_card(client, glucose=170, days=30):
    call = hook_call(client.http, [patient(), *findings_for_risk(glucose, days_ago(days))], "risk")
    return card(open_chart(client, call, "risk"))


def response(shown, kind="overridden", minute=0, **override):
    sent = {"card": shown["uuid"], "outcome": kind, "outcomeTimestamp": f"2024-05-01T09:{minute:02}:00Z"}
    return sent | ({"overrideReason": override} if override else {})


def send(client, *responses, model="risk"):
    return client.post(f"/cds-services/{model}/feedback", content=json.dumps({"feedback": responses}))


def listed(client, **params):
    return answered(client.get("/v1/models/risk/feedback", params=params))


def counts(client):
    return answered(client.get("/v1/models/risk/quality"))["feedback"]


def test_quality_counts_each_response_once_however_often_it_is_sent(client):
    shown = new_card(client)
    offered = shown["overrideReasons"][0]
    responses = [
        response(shown, "accepted") | {"acceptedSuggestions": [{"id": "any"}]},
        response(shown, minute=1),
        response(shown, minute=2, reason=offered),
        response(shown, minute=3, reason=offered, userComment=COMMENT),
        response(shown, minute=4, reason={"system": "urn:ehr", "code": offered["code"], "display": "Mrs X"}),
    ]
    for _ in range(2):
        assert answered(send(client, *responses, responses[0])) == {"stored": 6, "unknown": 0}
    send(client, response(shown, minute=3) | {"outcomeTimestamp": "2024-05-01T11:03:00+02:00"})
    assert counts(client) == {
        "accepted": 1,
        "overridden": 4,
        "reasons": [
            {"reason": offered["display"], "count": 2},
            {"reason": "No reason given", "count": 1},
            {"reason": "The record system's own reason", "count": 1},
        ],
    }
    first = listed(client, limit=3)
    items = first["items"] + listed(client, cursor=first["next"])["items"]
    assert [one["comment"] for one in items] == [None, COMMENT, None, None, None]
    assert {(one["patient_id"], one["score_id"]) for one in items} == {
        (PATIENT_ID, shown["uuid"].replace("-", ""))
    }
    trail = answered(client.get("/v1/audit", params={"patient_id": PATIENT_ID}))["items"]
    assert {"card_feedback", "read_feedback"} <= {one["action"] for one in trail}


def test_a_card_is_known_only_to_its_own_site_and_model(client, server):
    shown, stranger = new_card(client), server.client("steward", "elsewhere")
    for other in (send(stranger, response(shown)), send(client, response(shown), model="checkup")):
        assert answered(other) == {"stored": 0, "unknown": 1}
    assert listed(client)["items"] == listed(stranger)["items"] == []
    outcome(send(client, response(shown), model="nothing"), 404)


def test_feedback_follows_a_merge_and_goes_with_a_retraction_or_an_erasure(database_url, risk_bundle):
    with Service(database_url, risk_bundle) as service:
        client = service.client("steward")
        kept, retracted = new_card(client), new_card(client, 180, 20)
        answered(send(client, response(kept, userComment="On dialysis\0"), response(retracted)))
        assert client.delete(f"/v1/scores/{retracted['uuid'].replace('-', '')}").is_success
        assert counts(client)["overridden"] == 1
        answered(client.post(f"/v1/patients/{PATIENT_ID}/merge", json={"into": "kept"}))
        assert [(one["patient_id"], one["comment"]) for one in listed(client)["items"]] == [
            ("kept", "On dialysis")
        ]
        assert client.delete("/v1/patients/kept").is_success
        assert answered(send(client, response(kept, userComment="On dialysis")))["stored"] == 0
        assert service.count("feedback") == 0
        assert "dialysis" not in service.dump()


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"card": PATIENT_ID}, "card"),
        ({"outcome": "ignored"}, "outcome"),
        ({"outcomeTimestamp": None}, "outcomeTimestamp"),
        ({"outcomeTimestamp": "yesterday"}, "outcomeTimestamp"),
        ({"overrideReason": {"userComment": 7}}, "overrideReason.userComment"),
        ({"overrideReason": {"userComment": "\ud800"}}, "overrideReason.userComment"),
    ],
)
def test_one_faulty_response_is_named_and_none_is_stored(client, change, place):
    sound = response(new_card(client))
    text = outcome(send(client, sound, sound | change))
    assert f'"feedback[1].{place}"' in text
    assert PATIENT_ID not in text
    assert listed(client)["items"] == []


def test_a_body_past_the_limit_is_refused(client):
    assert "64,000 bytes" in outcome(send(client, response(new_card(client), userComment="x" * 64_000)), 413)


@pytest.mark.skipif(not EXAMPLE.exists(), reason="needs the specification's example in ../shared")
def test_the_specifications_example_is_stored(client):
    [sent] = json.loads(EXAMPLE.read_text())["feedback"]
    assert answered(send(client, sent, sent | {"card": new_card(client)["uuid"]})) == {
        "stored": 1,
        "unknown": 1,
    }
    assert counts(client)["accepted"] == 1


def test_a_chart_that_is_opened_twice_at_once_shows_one_card(database_url, risk_bundle):
    with (
        Service(database_url, risk_bundle) as service,
        Service(database_url) as other,
        ThreadPoolExecutor(4) as threads,
    ):
        client = service.client("steward")
        clients = [client, Client(other.http, client.key)] * 2
        for days in range(30, 20, -1):
            assert len({one["uuid"] for one in threads.map(new_card, clients, [170] * 4, [days] * 4)}) == 1
        assert service.count("scores") == 10
