from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
from sqlalchemy import event

from nearcase.bundle.archive import load_bundle
from nearcase.onboarding.external.validation import validate_bundle
from nearcase.tabular.files.table import read_table
from tests.support.bundles import as_csv, swiss_rows
from tests.support.service import HEART, MILD, SEVERE, WORSE, answered, refused

SWISS = swiss_rows()
ROLLBACK = f"{HEART}/memory/rollback"


def risks(client):
    return [score["probability"] for score in client.batch([MILD, WORSE, SEVERE])]


def sizes(client):
    return [version["rows"] for version in answered(client.get(f"{HEART}/memory"))["versions"]]


def named(rows):
    return [
        {"patient_id": f"s{number}", "observed_at": "2025-01-01", **row} for number, row in enumerate(rows)
    ]


def test_an_upload_reports_its_gain_and_serves_that_site_alone(service, steward):
    other = service.client("steward", "south")
    trained = risks(other)
    upload = answered(steward.upload(SWISS[:60]), 201)
    assert (upload["added"], upload["duplicates"], upload["memory_version"]) == (60, 0, 1)
    assert upload["after"]["brier"] < upload["before"]["brier"]
    assert abs(upload["after"]["observed_to_expected"] - 1) < upload["before"]["observed_to_expected"] - 1
    assert steward.score()["model"]["memory_version"] == 1
    assert risks(steward) != trained
    assert (risks(other), sizes(other)) == (trained, [0])


def test_a_dry_run_gives_the_same_figures_and_changes_nothing(service, steward):
    trained = risks(steward)
    dry = answered(steward.upload(SWISS[:40], dry_run=True))
    assert (dry["added"], dry["memory_version"], dry["stored"]) == (40, 0, False)
    assert (risks(steward), service.count("samples")) == (trained, 0)
    assert answered(steward.upload(SWISS[:40]), 201)["after"] == dry["after"]


def test_a_misspelt_dry_run_stores_nothing(service, steward):
    assert "dry_run" in refused(steward.upload(SWISS[:40], dryrun=True))["detail"]
    assert service.count("samples") == 0


def test_a_sparse_sample_is_used_and_an_empty_one_is_listed(steward):
    samples = [{"features": features, "outcome": 0} for features in (MILD, {"age": 40}, {"age": None})]
    answer = answered(steward.post(f"{HEART}/samples", json={"samples": samples}), 201)
    assert answer["added"] == 2
    assert answer["warnings"][0]["message"] == "Left out, having no feature at all: row 3."


def test_a_bad_row_refuses_the_whole_upload_and_every_one_is_listed(service, steward):
    rows = [*SWISS[:5], SWISS[5] | {"age": "6o"}, SWISS[6], SWISS[7] | {"outcome": "maybe"}]
    assert [(fault["row"], fault["field"]) for fault in refused(steward.upload(rows))["errors"]] == [
        (7, "age"),
        (9, "outcome"),
    ]
    samples = [{"features": MILD, "outcome": 0}, {"features": MILD}, {"features": {"x": 1}, "outcome": 1}]
    assert {
        fault["row"]
        for fault in refused(steward.post(f"{HEART}/samples", json={"samples": samples}))["errors"]
    } == {2, 3}
    [fault] = refused(steward.upload([SWISS[0] | {"age": "x"}] * 300))["errors"]
    assert fault["message"].endswith("The same in 299 more rows: 3 to 301.")
    assert service.count("samples") == service.count("memory_versions") == 0


def test_reversed_outcomes_need_confirming(service, steward):
    reversed_rows = [row | {"outcome": 1 - int(row["outcome"])} for row in SWISS[:20]]
    reversed_rows += [SWISS[0] | MILD | {"age": 35 + step, "outcome": 1} for step in range(20)]
    assert "confirm=true" in refused(steward.upload(reversed_rows))["detail"]
    assert service.count("samples") == 0
    upload = answered(steward.upload(reversed_rows, confirm=True), 201)
    assert "confirmed" in [one["code"] for one in upload["warnings"]]
    assert upload["change"]["high"] < 0
    assert upload["verdict"] is answered(steward.get(f"{HEART}/memory"))["versions"][1]["verdict"] is None


def test_the_same_rows_twice_add_nothing_but_equal_rows_in_one_file_are_kept(steward):
    rows = [*SWISS[:30], SWISS[0]]
    assert answered(steward.upload(rows), 201)["added"] == 31
    again = answered(steward.upload(rows))
    assert (again["added"], again["duplicates"], again["memory_version"]) == (0, 31, 1)
    assert answered(steward.upload(SWISS[:35]), 201)["added"] == 5
    assert sizes(steward) == [0, 31, 36]


def test_a_named_row_replaces_its_earlier_self_in_the_new_version_only(service, steward):
    rows = named(SWISS[:30])
    answered(steward.upload(rows), 201)
    first = risks(steward)
    corrected = [rows[0] | {"outcome": 1 - int(rows[0]["outcome"])}, *rows[1:]]
    upload = answered(steward.upload(corrected), 201)
    assert (upload["added"], upload["replaced"], upload["duplicates"]) == (1, 1, 29)
    assert (sizes(steward), service.count("samples")) == ([0, 30, 30], 31)
    assert risks(steward) != first
    answered(steward.post(ROLLBACK, json={"to": 1}))
    assert risks(steward) == first
    assert "row 2" in refused(steward.upload([rows[0], corrected[0]]))["detail"]


def test_a_rollback_restores_earlier_scores_exactly_and_can_be_undone(steward):
    states = [risks(steward)]
    for rows in (SWISS[:30], SWISS[30:60]):
        answered(steward.upload(rows), 201)
        states.append(risks(steward))
    for version in (0, 2, 1):
        assert answered(steward.post(ROLLBACK, json={"to": version}))["memory_version"] == version
        assert risks(steward) == states[version]
    assert answered(steward.upload(SWISS[30:60]), 201)["memory_version"] == 3
    assert risks(steward) == states[2]
    for bad in (4, -1, True, "1", 10**30):
        refused(steward.post(ROLLBACK, json={"to": bad}))


def test_uploads_at_once_all_land_while_each_score_names_the_version_that_made_it(steward):
    with ThreadPoolExecutor(4) as threads:
        uploads = [threads.submit(steward.upload, SWISS[start : start + 30]) for start in (0, 30, 60)]
        scores = [steward.score(WORSE)]
        while not all(upload.done() for upload in uploads):
            scores.append(steward.score(WORSE))
    assert sorted(answered(upload.result(), 201)["memory_version"] for upload in uploads) == [1, 2, 3]
    assert sizes(steward) == [0, 30, 60, 90]
    for version, probability in {
        (score["model"]["memory_version"], score["probability"]) for score in scores
    }:
        answered(steward.post(ROLLBACK, json={"to": version}))
        assert steward.score(WORSE)["probability"] == probability


def test_a_memory_holds_one_kind_of_sample(steward):
    answered(steward.upload(SWISS[:60], prevalence=0.2), 201)
    corrected = risks(steward)
    assert "case-control" in refused(steward.upload(SWISS[60:]))["detail"]
    answered(steward.post(ROLLBACK, json={"to": 0}))
    answered(steward.upload(SWISS[:60]), 201)
    assert all(low < high for low, high in zip(corrected, risks(steward), strict=True))
    assert "consecutive" in refused(steward.upload(SWISS[60:], prevalence=0.2))["detail"]


def test_restandardising_is_a_version_of_its_own_and_later_uploads_keep_it(steward):
    answered(steward.upload(SWISS[:60]), 201)
    plain = risks(steward)
    assert answered(steward.upload(SWISS[:60], restandardise=True), 201)["added"] == 0
    assert risks(steward) != plain
    answered(steward.upload(SWISS[60:]), 201)
    versions = answered(steward.get(f"{HEART}/memory"))["versions"]
    assert [version["restandardise"] for version in versions] == [False, False, True, True]


def test_the_model_that_an_upload_has_fitted_serves_on_without_being_fitted_again(service, steward):
    statements = []
    answered(steward.upload(SWISS[:40]), 201)
    engine = service.app.state.runtime.database.engine
    event.listen(engine, "before_cursor_execute", lambda *sent: statements.append(sent[2]))
    assert steward.score()["model"]["memory_version"] == 1
    assert not any("FROM samples" in statement for statement in statements)


def test_a_dry_run_has_the_intervals_and_the_slope_of_validate(steward, heart_bundle):
    bundle, table = load_bundle(heart_bundle.read_bytes()), read_table(as_csv(swiss_rows()))
    before = answered(steward.upload(swiss_rows(), dry_run=True))["before"]
    figures = asdict(validate_bundle(bundle, table).overall.model)
    for name in ("auc", "brier", "observed_to_expected", "calibration_slope"):
        assert before["intervals"][name] == pytest.approx(figures[name])
        assert before[name] == before["intervals"][name]["value"]
