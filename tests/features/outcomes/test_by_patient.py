"""Outcomes that name a patient, over HTTP and in the console."""

import io

import openpyxl

from tests.support.bundles import as_csv, swiss_rows
from tests.support.console import HEART_PAGES
from tests.support.service import HEART, MILD, SEVERE, answered, refused

ROWS = [row | {"patient_id": f"{at:04}"} for at, row in enumerate(swiss_rows()[:40]) if row["max_heart_rate"]]


def send(api, rows, **params):
    return api.post(f"{HEART}/outcomes", content=as_csv(rows), params=params)


def outcome_of(api, score):
    return answered(api.get(f"/v1/scores/{score['id']}"))["outcome"]


def test_an_undated_outcome_goes_to_the_latest_visit_once_that_is_confirmed(api):
    first, latest = (api.score(SEVERE, "p", day) for day in ("2025-01-01", "2025-06-01"))
    rows = [{"patient_id": "p", "outcome": 1}]
    assert answered(send(api, rows, dry_run=True))["questions"][0]["row"] == 2
    assert "confirm=true" in refused(send(api, rows))["detail"]
    assert outcome_of(api, latest) is None
    answered(send(api, rows, confirm=True))
    assert (outcome_of(api, first), outcome_of(api, latest), api.worklist()["items"]) == (None, 1, [])


def test_a_merged_identifier_matches_and_another_sites_does_not(server, api):
    score = api.score(MILD, "kept")
    api.score(MILD, "old", "2025-01-01")
    answered(api.post("/v1/patients/old/merge", json={"into": "kept"}))
    rows = [{"patient_id": "old", "outcome": 0, "date": score["observed_at"]}]
    assert "old" not in refused(send(server.client("steward", "other"), rows), 404)["detail"]
    assert (answered(send(api, rows))["matched"], outcome_of(api, score)) == (1, 0)


def test_identifiers_that_lost_their_zeros_do_not_make_their_patients_free_of_the_event(api):
    scores = api.batch([row | {"observed_at": "2025-01-01"} for row in ROWS])
    events = [{"patient_id": row["patient_id"], "outcome": 1} for row in ROWS if row["outcome"] == "1"]
    question = refused(
        send(
            api,
            [*events[:-1], {"patient_id": int(events[-1]["patient_id"]), "outcome": 1}],
            complete_until="2025-12-31",
        )
    )
    assert "leading zeros" in question["detail"]
    assert refused(send(api, events, complete_until="2999-01-01"))["errors"][0]["field"] == "complete_until"
    assert answered(send(api, events, complete_until="2025-12-31"))["event_free"] == len(ROWS) - len(events)
    assert [outcome_of(api, score) for score in scores] == [int(row["outcome"]) for row in ROWS]


def test_the_list_is_filled_in_and_loaded_and_one_button_learns_from_it(user, api):
    api.batch(ROWS)
    due = user.open(f"{HEART_PAGES}/outcomes")
    book = openpyxl.load_workbook(io.BytesIO(user.request("GET", due.links["Download to fill in"]).content))
    known = {row["patient_id"]: int(row["outcome"]) for row in ROWS[1:]}
    for patient_id, _, outcome, *_ in list(book.active.rows)[1:]:
        outcome.value = known.get(patient_id.value)
    book.save(filled := io.BytesIO())
    preview = user.press(due, "Preview", files={"file": ("due.xlsx", filled.getvalue())})
    assert (f"{len(known)} rows matched" in preview.text, "having no outcome: row 2" in preview.text) == (
        True,
        True,
    )
    loaded = user.press(preview, "Record the outcomes")
    assert "1 visit due" in loaded.text
    quality = user.open(f"{HEART_PAGES}/quality")
    assert (
        "time to fit the model to your site" in quality.text,
        " again" in quality.text.lower().replace("against", ""),
    ) == (True, False)
    learnt = user.press(
        user.open(quality.links["learn from the recorded outcomes"]), "Learn from the outcomes"
    )
    assert f"its {len(known)} rows of your site" in learnt.text
    assert (
        "nothing new to learn"
        in user.press(user.open(f"{HEART_PAGES}/outcomes"), "Learn from the outcomes").text
    )


def test_outcomes_that_look_wrong_are_learnt_only_with_a_tick(user, api):
    api.record({score["id"]: 0 for score in api.batch(ROWS)})
    asked = user.press(user.open(f"{HEART_PAGES}/outcomes"), "Learn from the outcomes")
    assert (asked.status, answered(api.get(f"{HEART}/memory"))["memory_version"]) == (422, 0)
    assert "Version 1 is now in use" in user.press(asked, "Learn from them", {"confirm": "on"}).text


def test_events_by_score_are_part_of_a_complete_file(api):
    first, second = (api.score(SEVERE, name, "2025-01-01") for name in "ab")
    answer = answered(send(api, [{"score_id": first["id"], "outcome": 1}], complete_until="2025-12-31"))
    assert (answer["event_free"], answer["warnings"], outcome_of(api, second)) == (1, [], 0)
