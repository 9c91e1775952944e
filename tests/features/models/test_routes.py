import io

import openpyxl
import pytest

from nearcase.bundle.archive import save_bundle
from nearcase.domain.cases.values import example_case
from nearcase.domain.spec import TaskKind
from tests.support.cohorts import made_up_bundle
from tests.support.service import HEART, MILD, WORSE, Service, answered, refused


def test_a_model_describes_its_features_and_says_that_it_is_a_demonstration(steward):
    assert [model["name"] for model in answered(steward.get("/v1/models"))["items"]] == ["heart"]
    model = answered(steward.get(HEART))
    features = {feature["name"]: feature for feature in model["features"]}
    assert [name for name, feature in features.items() if feature["required"]] == ["age", "sex", "chest_pain"]
    assert features["cholesterol"]["units"][:2] == ["mg/dL", "mmol/L"]
    assert "not for patient care" in model["description"].lower()
    assert model["card"]


def test_a_filled_in_template_scores_and_uploads(steward):
    header = steward.get(f"{HEART}/template").content.decode("utf-8-sig").strip().split(",")
    cells = [(MILD | {"outcome": 0}).get(name.split(" (")[0], "") for name in header]
    book = openpyxl.load_workbook(
        io.BytesIO(steward.get(f"{HEART}/template", params={"format": "xlsx"}).content)
    )
    book.worksheets[0].append(cells)
    book.save(filled := io.BytesIO())
    for body in (f"{','.join(header)}\n{','.join(map(str, cells))}\n", filled.getvalue()):
        [result] = answered(steward.post(f"{HEART}/scores/batch", content=body))["results"]
        assert result["probability"] == steward.score(MILD)["probability"]
        assert (
            answered(steward.post(f"{HEART}/samples", content=body, params={"dry_run": True}))["added"] == 1
        )


def test_the_docs_hold_a_working_example_for_each_model_and_load_nothing_from_elsewhere(
    sqlite_url, heart_bundle, checkup_bundle
):
    with Service(sqlite_url, heart_bundle, checkup_bundle) as service:
        paths, scorer = service.http.get("/openapi.json").json()["paths"], service.client("scorer")
        for route, status in (("/v1/models/{model}/scores", 201), ("/v1/models/{model}/scores/batch", 200)):
            examples = paths[route]["post"]["requestBody"]["content"]["application/json"]["examples"]
            assert examples.keys() == {"heart", "checkup"}
            for name, example in examples.items():
                answer = answered(scorer.post(route.format(model=name), json=example["value"]), status)
                assert 0 < answer.get("results", [answer])[0]["probability"] < 1
        assert "://" not in service.http.get("/docs").text


def test_a_sites_tiers_are_versioned_named_on_receipts_and_its_own(service, steward):
    earlier = steward.score(WORSE, "p")
    assert earlier["probability"] > 0.2
    tiers = answered(steward.put(f"{HEART}/tiers", json={"low_below": 0.05, "high_above": 0.2}))
    assert tiers == {"version": 1, "low_below": 0.05, "high_above": 0.2}
    later = steward.score(WORSE)
    assert (later["tier"], later["tiers"]) == ("high", tiers)
    assert steward.trend("p")["points"][0]["tier"] == steward.worklist()["items"][0]["tier"] == "high"
    assert steward.history("p") == [earlier]
    assert service.client("scorer", "south").score(WORSE)["tiers"]["version"] == 0
    for bad in (
        {"low_below": 0.5, "high_above": 0.2},
        {"low_below": 5, "high_above": 20},
        {"low_below": 0.1},
    ):
        refused(steward.put(f"{HEART}/tiers", json=bad))


def test_a_cut_off_itself_is_medium(steward):
    probability = steward.score(WORSE)["probability"]
    answered(steward.put(f"{HEART}/tiers", json={"low_below": probability, "high_above": probability}))
    assert steward.score(WORSE)["tier"] == "medium"


@pytest.mark.parametrize("task", [TaskKind.SEVERAL_CLASSES, TaskKind.NUMBER])
def test_other_tasks_score_follow_append_and_roll_back(task, database_url, tmp_path):
    bundle = made_up_bundle(task=task)
    save_bundle(bundle, tmp_path / "model.nearcase")
    base, case, is_number = f"/v1/models/{bundle.name}", example_case(bundle.spec), task is TaskKind.NUMBER
    with Service(database_url, tmp_path / "model.nearcase") as service:
        steward = service.client("steward")
        first, _ = (steward.score(case, "p", day, bundle.name) for day in ("2025-01-01", "2025-02-01"))
        if is_number:
            assert first["interval"]["low"] < first["value"] < first["interval"]["high"]
            assert "tier" not in first
        else:
            assert sum(first["probabilities"].values()) == pytest.approx(1, abs=1e-5)
            assert first["predicted_class"] == max(first["probabilities"], key=first["probabilities"].get)
        has_level = is_number or bundle.spec.outcome.healthy_class
        assert steward.trend("p", bundle.name)["direction"] == (
            "stable" if has_level else "insufficient_data"
        )
        assert len(answered(steward.get(f"{base}/worklist"))["items"]) == 1

        outcome = (
            first["interval"]["high"]
            if is_number
            else min(first["probabilities"], key=first["probabilities"].get)
        )
        upload = answered(
            steward.post(
                f"{base}/samples",
                json={"samples": [{"features": case, "outcome": outcome}] * 5},
                params={"confirm": True},
            ),
            201,
        )
        assert upload["verdict"] == ("too_few_rows" if is_number else "too_few_events")
        result = "value" if is_number else "probabilities"
        assert steward.score(case, model=bundle.name)[result] != first[result]
        answered(steward.post(f"{base}/memory/rollback", json={"to": 0}))
        assert steward.score(case, model=bundle.name)[result] == first[result]
        assert answered(steward.get(f"{base}/quality"))["status"] != "ok"
