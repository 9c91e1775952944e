import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest

from tests.support.bundles import as_csv, swiss_rows
from tests.support.live import eventually
from tests.support.service import HEART, MILD, SEVERE, WORSE, Service, answered, refused

SCORES, BATCH = f"{HEART}/scores", f"{HEART}/scores/batch"


def test_a_score_has_the_fields_of_the_contract(steward):
    score = steward.score(SEVERE, "000123", "2026-03-01T09:30:00+08:00")
    assert (score["patient_id"], score["observed_at"]) == ("000123", "2026-03-01T01:30:00Z")
    assert 0.7 < score["probability"] == round(score["probability"], 6) < 1
    assert score["tier"] == "high"
    assert score["tiers"] == {"version": 0, "low_below": 0.3, "high_above": 0.7}
    assert score["model"] == {
        "name": "heart",
        "version": answered(steward.get(HEART))["version"],
        "memory_version": 0,
    }
    assert score["imputed"] == ["vessels", "thallium"]
    assert steward.score(MILD)["tier"] == "low"


def test_a_receipt_repeats_the_score_and_shows_both_values_of_a_converted_feature(steward):
    sent = MILD | {"cholesterol": {"value": 5.2, "unit": "mmol/L"}, "thallium": None}
    score = answered(steward.post(SCORES, json={"features": sent}, params={"explain": "true"}), 201)
    receipt = answered(steward.get(f"/v1/scores/{score['id']}"))
    assert score.items() <= receipt.items()
    assert receipt["features_as_sent"] == sent
    assert receipt["features"]["cholesterol"] == pytest.approx(5.2 * 38.67)
    assert score["probability"] == steward.score(MILD | {"cholesterol": 201.084})["probability"]


def test_an_explanation_names_what_makes_a_severe_case_severe(steward):
    score = answered(steward.post(SCORES, json={"features": SEVERE}, params={"explain": "true"}), 201)
    effects = {driver["feature"]: driver["effect"] for driver in score["drivers"]}
    assert effects["chest_pain"] > 0 < effects["st_depression"]
    assert score["similar_cases"]["count"] >= 10
    assert score["similar_cases"]["event_rate"] > 0.6
    assert "drivers" not in steward.score(SEVERE)


def with_features(text):
    return '{"patient_id": "p", "features": {"sex": "male", "chest_pain": "typical", ' + text + "}}"


def with_field(text):
    return json.dumps({"features": MILD})[:-1] + f", {text}}}"


BAD_BODIES = {
    with_features('"age": NaN'): "age",
    with_features('"age": "NaN"'): "age",
    with_features('"age": 1e999'): "age",
    with_features('"age": true'): "age",
    with_features('"age": [61]'): "age",
    with_features('"age": 1' + "0" * 400): "age",
    with_features('"age": 1' + "0" * 5000): "digits",
    with_features('"age": 61, "age": 16'): "twice",
    with_features('"age": 61, "cholestrol": 200'): "cholesterol",
    with_features('"age": 61, "cholesterol": 5.2'): "mmol/L",
    with_features('"age": 61, "\\ud800": 1'): "not a feature",
    with_features('"age": 61, "\\ud800": 1, "\\ud800": 1'): "twice",
    with_features('"age": ' + "[" * 70 + "]" * 70): "64 levels",
    with_features('"age": ' + "[" * 20000 + "]" * 20000): "64 levels",
    with_field('"observed_at": 45306'): "observed_at",
    with_field('"observed_at": "2024"'): "observed_at",
    with_field(f'"observed_at": "{datetime.now(UTC) + timedelta(days=2):%Y-%m-%dT%H:%MZ}"'): "future",
    with_field('"patient_id": 123'): "patient_id",
    with_field('"patient_id": ".."'): "patient_id",
    with_field('"patient_id": "a\\u0000b"'): "patient_id",
    with_field(f'"patient_id": "{"x" * 129}"'): "128",
    with_field('"patientid": "p"'): "patientid",
    with_field('"\\ud800": "p"'): "",
    '{"features": {}}': "required",
    '{"features": []}': "features",
    "{}": "features",
    "[]": "object",
    "age=61": "not JSON",
    "": "not JSON",
}


def test_a_bad_case_is_refused_with_its_cause_and_nothing_is_stored(service, steward):
    for body, cause in BAD_BODIES.items():
        problem = refused(steward.post(SCORES, content=body))
        assert cause in problem["detail"], body[:120]
    assert "UTF-8" in refused(steward.post(SCORES, content=b'{"patient_id": "\xff"}'))["detail"]
    assert service.count("scores") == 0


def test_a_body_over_the_limit_is_refused_whether_or_not_it_states_its_length(steward):
    assert "64,000" in refused(steward.post(SCORES, content=b" " * 64_001), 413)["detail"]
    assert "64,000" in refused(steward.post(SCORES, content=iter([b" " * 40_000] * 2)), 413)["detail"]


def test_unknown_models_routes_and_parameters_are_named(steward):
    assert "heart" in refused(steward.post("/v1/models/lung/scores", json={"features": MILD}), 404)["detail"]
    assert "/docs" in refused(steward.get("/v1/nothing"), 404)["detail"]
    assert (
        "explain" in refused(steward.post(SCORES, json={"features": MILD}, params={"explian": "1"}))["detail"]
    )
    assert (
        "true or false"
        in refused(steward.post(SCORES, json={"features": MILD}, params={"explain": "x"}))["detail"]
    )
    refused(steward.get("/v1/scores/%00"), 404)


def test_a_time_without_a_zone_is_read_in_the_configured_one(sqlite_url, heart_bundle):
    with Service(sqlite_url, heart_bundle, time_zone="Asia/Shanghai") as service:
        assert (
            service.client("scorer").score(MILD, "p", "2024-03-04T09:30")["observed_at"]
            == "2024-03-04T01:30:00Z"
        )


def test_a_batch_answers_in_order_and_a_bad_case_keeps_its_place(service, steward):
    cases = [
        {"features": SEVERE},
        {"features": MILD | {"age": -3}},
        "nonsense",
        {"features": MILD, "patient_id": "7"},
    ]
    severe, impossible, nonsense, mild = answered(steward.post(BATCH, json={"cases": cases}))["results"]
    assert service.count("scores") == 2
    assert (severe["probability"], mild["probability"]) == tuple(
        steward.score(one)["probability"] for one in (SEVERE, MILD)
    )
    assert [(fault["row"], fault["field"]) for fault in impossible["error"]["errors"]] == [(2, "age")]
    assert "row 3" in nonsense["error"]["detail"]
    assert steward.history("7")[0] == mild


def workbook(rows):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for cells in [list(rows[0]), *(list(row.values()) for row in rows)]:
        book.active.append(cells)
    book.save(data)
    return data.getvalue()


def test_a_case_scores_the_same_by_json_csv_xlsx_and_multipart(steward):
    rows = [{"patient_id": "007", **features} for features in (MILD, WORSE, SEVERE)]
    expected = [("007", steward.score(features)["probability"]) for features in (MILD, WORSE, SEVERE)]
    for sent in (
        {"content": as_csv(rows), "headers": {"Content-Type": "text/csv"}},
        {
            "content": as_csv(rows).decode().encode("utf-16-le"),
            "headers": {"Content-Type": "text/csv; charset=utf-16-le"},
        },
        {"content": workbook(rows)},
        {"files": {"file": ("rows.csv", as_csv(rows))}},
        {"files": {"file": ("rows.xlsx", workbook(rows))}},
    ):
        results = answered(steward.post(BATCH, params={"confirm": True}, **sent))["results"]
        assert [(one["patient_id"], one["probability"]) for one in results] == expected


def test_a_gbk_file_with_chinese_headers_scores_and_uploads(steward):
    features = {feature["name"]: feature for feature in answered(steward.get(HEART))["features"]}

    def chinese(names):
        return next(name for name in names if not name.isascii())

    sexes = {category["name"]: chinese(category["aliases"]) for category in features["sex"]["categories"]}
    rows = swiss_rows()[:40]
    translated = [
        {
            chinese(features[name]["aliases"]) if name in features else name: cell
            for name, cell in (row | {"sex": sexes[row["sex"]]}).items()
        }
        for row in rows
    ]
    gbk = as_csv(translated).decode().encode("gbk")
    results = answered(steward.post(BATCH, content=gbk))["results"]
    assert [one.get("probability") for one in results] == [
        one.get("probability") for one in steward.batch(rows)
    ]
    assert answered(steward.post(f"{HEART}/samples", content=gbk), 201)["added"] == 40
    assert answered(steward.upload(rows))["duplicates"] == 40


def test_a_json_batch_answered_as_csv_names_the_patient_of_a_refused_row(steward):
    cases = [
        {"patient_id": "007", "features": {**MILD, "age": "6o"}},
        {"patient_id": "008", "features": MILD, "ward": 3},
        {"patient_id": "0\x009", "features": MILD},
        {"patient_id": "010", "features": MILD},
    ]
    headers = {"Accept": "text/csv", "Idempotency-Key": "ward-3"}
    rows = csv.DictReader(io.StringIO(steward.post(BATCH, json={"cases": cases}, headers=headers).text))
    assert [(row["patient_id"], row["error"][:5]) for row in rows] == [
        ("007", "row 1"),
        ("008", "row 2"),
        ("", "row 3"),
        ("010", ""),
    ]


def test_a_batch_comes_back_as_csv_on_request_with_identifiers_that_stay_text(steward):
    rows = [
        {"patient_id": "=1+1", "ward": "3", **SEVERE},
        {"patient_id": "8", "ward": "3", **MILD, "age": "6o"},
    ]
    response = steward.post(BATCH, content=as_csv(rows), headers={"Accept": "text/csv"})
    assert response.headers["content-type"].startswith("text/csv")
    scored, bad = csv.DictReader(io.StringIO(response.content.decode("utf-8-sig")))
    assert not scored["patient_id"].startswith("=")
    assert (
        float(scored["probability"])
        == answered(steward.get(f"/v1/scores/{scored['score_id']}"))["probability"]
    )
    assert "ward" in scored["warnings"]
    assert (bad["patient_id"], bad["probability"]) == ("8", "")
    assert 'row 3, column "age"' in bad["error"]


def test_a_batch_over_the_limit_is_refused_whole(sqlite_url, heart_bundle):
    with Service(sqlite_url, heart_bundle, max_batch_cases=3) as service:
        scorer = service.client("scorer")
        for sent in (
            {"json": {"cases": [{"features": MILD}] * 4}},
            {"json": {"cases": [1] * 4}},
            {"content": as_csv([MILD] * 4)},
        ):
            assert "limit of 3" in refused(scorer.post(BATCH, **sent), 413)["detail"]
        assert service.count("scores") == 0
        assert len(scorer.batch([MILD] * 3)) == 3


def test_a_broken_multipart_body_says_how_to_send_one(steward):
    assert "file" in refused(steward.post(BATCH, files={"table": ("a.csv", b"age\n1")}))["detail"]
    for content_type in ("multipart/form-data", "multipart/form-data; boundary=x"):
        assert (
            "file"
            in refused(steward.post(BATCH, content=b"junk", headers={"Content-Type": content_type}))["detail"]
        )


def test_a_large_batch_is_stored_once_by_one_version_while_the_site_changes(service, steward):
    rows = [{"patient_id": str(number), **MILD, "age": 30 + number % 50} for number in range(3200)]
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(steward.batch, rows)
        eventually(lambda: service.count("scores") or sending.done())
        answered(steward.put(f"{HEART}/tiers", json={"low_below": 0.01, "high_above": 0.02}))
    results = sending.result()
    assert [score["patient_id"] for score in results] == [row["patient_id"] for row in rows]
    assert {(score["tiers"]["version"], score["observed_at"]) for score in results} == {
        (0, results[0]["observed_at"])
    }
    assert service.count("scores") == len(rows)
    assert results[-1]["probability"] == steward.score(MILD | {"age": 79})["probability"]
