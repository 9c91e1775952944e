from pathlib import Path

from tests.support.bundles import as_csv, swiss_rows
from tests.support.service import HEART, MILD, SEVERE, WORSE, answered, days_ago, refused

SECRET = "zq-90817"
SWISS = swiss_rows()


def audit(steward, **params):
    return answered(steward.get("/v1/audit", params=params))["items"]


def merge(steward, patient_id, into):
    return steward.post(f"/v1/patients/{patient_id}/merge", json={"into": into})


def test_the_audit_trail_holds_every_read_and_change_with_its_key(service, steward):
    scorer = service.client("scorer")
    score = scorer.score(MILD, "p")
    scorer.get(f"/v1/scores/{score['id']}")
    scorer.history("p"), scorer.trend("p"), scorer.worklist()
    steward.delete(f"/v1/scores/{score['id']}")
    entries = audit(steward, patient_id="p")[::-1]
    assert [entry["action"] for entry in entries] == [
        "score",
        "read_receipt",
        "read_history",
        "read_trend",
        "read_worklist",
        "retract",
    ]
    assert all(scorer.key.startswith(entry["key_id"]) for entry in entries[:-1])
    assert steward.key.startswith(entries[-1]["key_id"])
    page = answered(steward.get("/v1/audit", params={"limit": 2}))
    assert page["items"][0]["action"] == "read_audit"
    assert audit(steward, cursor=page["next"])[0] == entries[-2]


def test_merged_identifiers_share_one_trend_from_then_on(steward):
    first = steward.score(MILD, "temp/1", days_ago(90))
    steward.score(WORSE, "kept", days_ago(60))
    assert len(steward.worklist()["items"]) == 2
    assert answered(merge(steward, "temp/1", "kept")) == {"patient_id": "temp/1", "into": "kept"}
    steward.score(SEVERE, "temp/1", days_ago(30))
    assert steward.trend("kept") == steward.trend("temp/1")
    assert (steward.trend("kept")["direction"], len(steward.trend("kept")["points"])) == ("rising", 3)
    assert [(item["patient_id"], item["alert"]) for item in steward.worklist()["items"]] == [("kept", True)]
    assert steward.history("kept")[0] == first


def test_merges_chain_and_cannot_loop(steward):
    for month, name in enumerate("abc", 1):
        steward.score(MILD, name, f"2025-0{month}-01")
    answered(merge(steward, "a", "b")), answered(merge(steward, "b", "c"))
    assert answered(merge(steward, "c", "a"))["into"] == "c"
    assert [len(steward.history(name)) for name in "abc"] == [3, 3, 3]
    refused(merge(steward, "c", "c"))
    refused(merge(steward, "unknown", "c"), 404)


def test_erasure_reaches_everything_and_leaves_a_memory_as_if_the_patient_had_never_been_in_it(
    service, steward
):
    once = {"json": {"features": SEVERE, "patient_id": SECRET}, "headers": {"Idempotency-Key": f"{SECRET}-1"}}
    score = answered(steward.post(f"{HEART}/scores", **once), 201)
    refused_row = {
        "content": as_csv([{"patient_id": SECRET, **MILD, "age": "x"}]),
        "headers": {"Idempotency-Key": "b", "Accept": "text/csv"},
    }
    assert SECRET in steward.post(f"{HEART}/scores/batch", **refused_row).text
    steward.score(MILD, f"{SECRET}-old"), steward.score(WORSE, "bystander")
    answered(merge(steward, f"{SECRET}-old", SECRET))
    answered(steward.post(f"{HEART}/outcomes", json={"outcomes": [{"score_id": score["id"], "outcome": 1}]}))
    rows = [{"patient_id": f"s{number}", **row} for number, row in enumerate(SWISS[:50])]
    answered(steward.upload([rows[0] | {"patient_id": SECRET}, *rows[1:30]]), 201)
    answered(steward.upload(rows[30:]), 201)
    steward.worklist()
    entries = service.count("audit")

    assert steward.delete(f"/v1/patients/{SECRET}").status_code == 204

    refused(steward.post(f"{HEART}/scores", **once), 410)
    refused(steward.post(f"{HEART}/scores/batch", **refused_row), 410)
    refused(steward.get(f"/v1/scores/{score['id']}"), 404)
    refused(steward.of_patient(SECRET, "trend"), 404)
    assert service.count("audit") == entries + 1
    assert audit(steward, patient_id=SECRET) == []
    assert SECRET not in service.dump()
    assert score["id"] not in service.dump()
    if service.database.is_sqlite:
        files = Path(service.database.url.database).parent.glob("nearcase.db*")
        assert not any(SECRET.encode() in file.read_bytes() for file in files)
    assert service.count("outcomes") == 0
    assert [version["rows"] for version in answered(steward.get(f"{HEART}/memory"))["versions"]] == [
        0,
        29,
        49,
    ]
    never = service.client("steward", "south")
    answered(never.upload(rows[1:]), 201)
    assert steward.score(WORSE)["probability"] == never.score(WORSE)["probability"]
    assert [item["probability"] for item in steward.worklist()["items"]] == [
        never.score(WORSE)["probability"]
    ]


def test_erasure_stays_within_its_site(service, steward):
    other = service.client("scorer", "south")
    theirs = other.score(MILD, "p")
    steward.score(MILD, "p")
    steward.delete("/v1/patients/p")
    assert other.history("p") == [theirs]
    refused(steward.delete("/v1/patients/p"), 404)
