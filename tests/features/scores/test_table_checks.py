"""A table of scores gets the form's checks, a preview and an undo. A receipt can be corrected."""

import pytest

from tests.support.bundles import as_csv
from tests.support.console import HEART_PAGES
from tests.support.service import HEART, MILD, SEVERE, answered, days_ago, refused

WOMAN, MAN = MILD | {"sex": "female", "age": 44}, MILD | {"age": 67}


def send(api, rows, **params):
    return api.post(f"{HEART}/scores/batch", content=as_csv(rows), params=params)


def receipt(api, score_id):
    return answered(api.get(f"/v1/scores/{score_id}"))


@pytest.mark.parametrize(
    ("cells", "observed_at"),
    [
        ({"Patient identifier": "007", "Date measured": "2019-03-25"}, "2019-03-25T00:00:00Z"),
        ({"MRN": "007", "Date": "25/03/2019", "Time, in UTC": "9:30"}, "2019-03-25T09:30:00Z"),
        (
            {"Patient": "007", "Visit date": "2019-03-25", "Date of birth": "1960-01-01"},
            "2019-03-25T00:00:00Z",
        ),
    ],
)
def test_the_forms_labels_are_read(api, cells, observed_at):
    [score] = answered(send(api, [cells | MILD]))["results"]
    assert (score["patient_id"], score["observed_at"]) == ("007", observed_at)


@pytest.mark.parametrize(
    "cells",
    [
        {"Abnahme": "25.03.2019", "patient_id": "p"},
        {"Sample date": "43549", "patient_id": "p"},
        {"Date": "2019-03-25", "Visit date": "2019-03-26", "patient_id": "p"},
        {"ID": "7", "observed_at": "2019-03-25"},
        {"Akte": "H-44710", "observed_at": "2019-03-25"},
    ],
)
def test_a_column_of_dates_or_identifiers_is_not_ignored_unasked(api, cells):
    header = next(iter(cells))
    assert refused(send(api, [cells | MILD]))["errors"][0]["field"] == header
    assert answered(send(api, [cells | MILD], dry_run=True))["questions"][0]["field"] == header
    assert "id" in answered(send(api, [cells | MILD], confirm=True))["results"][0]


def test_a_row_for_tomorrow_or_for_another_person_is_refused(steward):
    steward.score(WOMAN, "her", days_ago(30))
    rows = [
        {"patient_id": patient_id, "observed_at": days_ago(days), **features}
        for patient_id, days, features in [
            ("early", -1, MILD),
            ("her", 3, MAN),
            ("him", 2, MAN),
            ("him", 1, WOMAN),
            ("her", 1, WOMAN | {"age": 46}),
        ]
    ]
    results = answered(send(steward, rows))["results"]
    fields = [[fault["field"] for fault in one.get("error", {}).get("errors", ())] for one in results]
    assert fields == [["observed_at"], ["age", "sex"], [], ["age", "sex"], []]
    [confirmed] = answered(send(steward, rows[1:2], confirm=True))["results"]
    for score in (results[-1], confirmed):
        assert "does_not_fit" in [warning["code"] for warning in score["warnings"]]


def test_a_dry_run_stores_nothing_and_an_undo_brings_back_what_was_replaced(service, steward):
    first = steward.score(MILD, "p", "2025-01-01")
    rows = [{"patient_id": one, "observed_at": "2025-01-01", **SEVERE} for one in ("p", "q", "")]
    tried = answered(send(steward, rows, dry_run=True))
    assert (tried["batch_id"], tried["results"][0]["id"]) == (None, None)
    assert (service.count("scores"), service.count("open_batches")) == (1, 0)
    stored = answered(send(steward, rows))
    assert [one["probability"] for one in stored["results"]] == [
        one["probability"] for one in tried["results"]
    ]
    assert receipt(steward, first["id"])["replaced_by"] == stored["results"][0]["id"]

    address = f"/v1/batches/{stored['batch_id']}"
    refused(service.client("scorer", "south").delete(address), 404)
    assert [steward.delete(address).status_code for _ in range(2)] == [204, 204]
    assert all(receipt(steward, one["id"])["retracted_at"] for one in stored["results"])
    assert receipt(steward, first["id"])["replaced_by"] is None
    assert [(one["patient_id"], one["probability"]) for one in steward.worklist(show="all")["items"]] == [
        ("p", first["probability"])
    ]


def correct(user, score, typed):
    form = user.open(user.open(f"{HEART_PAGES}/scores/{score['id']}").links["Correct or move"])
    page = user.press(form, "Score and store", typed)
    return user.press(page, "Score and store") if "Is this the right patient?" in page.text else page


def test_a_corrected_receipt_says_that_it_is_replaced(user, api):
    old = api.score(MILD | {"cholesterol": {"value": 6.1, "unit": "mmol/L"}}, "p")
    correct(user, old, {"features.resting_bp": "150"})
    _, new = api.history("p")
    assert new["observed_at"] == old["observed_at"]
    expected = receipt(api, old["id"])["features"] | {"resting_bp": 150}
    assert receipt(api, new["id"])["features"] == pytest.approx(expected)
    assert "This score is replaced" in user.open(f"{HEART_PAGES}/scores/{old['id']}").text


def test_a_score_moves_to_another_patient_or_day_and_leaves_nothing_behind(user, api):
    old = api.score(SEVERE, "wrong", "2025-01-01")
    correct(user, old, {"patient_id": "right"})
    [moved] = api.history("right")
    assert (api.history("wrong"), moved["probability"]) == ([], old["probability"])
    correct(user, moved, {"date": "2025-02-01", "features.st_depression": ""})
    [later] = api.history("right")
    assert (later["observed_at"][:10], later["carried_forward"]) == ("2025-02-01", [])
