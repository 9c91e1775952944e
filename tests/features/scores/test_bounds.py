from tests.support.bundles import swiss_rows
from tests.support.service import HEART, MILD, SEVERE, answered


def test_a_bound_stays_on_the_receipt_and_counts_in_the_explanation_and_the_trend(steward):
    steward.score(MILD, "p", "2025-01-01")
    body = {"features": SEVERE | {"st_depression": "≥ 3"}, "patient_id": "p"}
    score = answered(steward.post(f"{HEART}/scores", json=body, params={"explain": True}), 201)
    receipt = answered(steward.get(f"/v1/scores/{score['id']}"))
    assert [receipt[part]["st_depression"] for part in ("features", "features_as_sent")] == [">=3", "≥ 3"]
    assert [warning["code"] for warning in receipt["warnings"]] == ["bounded"]
    [driver] = [one for one in receipt["drivers"] if one["feature"] == "st_depression"]
    assert (driver["value"], driver["effect"] > 0) == (">=3", True)
    assert steward.trend("p")["points"][-1]["probability"] == score["probability"]


def test_uploaded_bounds_are_remembered(steward):
    rows = [row | {"max_heart_rate": "<120"} if at % 4 else row for at, row in enumerate(swiss_rows()[:40])]
    first, again = (steward.upload(rows, confirm=True).json() for _ in range(2))
    assert (first["added"], again["added"], again["duplicates"]) == (40, 0, 40)
