"""Uploads, the export, `validate` and `models compare` agree on which rows are one patient's."""

import csv
import json
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from nearcase.bundle.bundle import Bundle
from nearcase.bundled import MODELS
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from tests.features.exports.test_export import fetched, rows_of
from tests.features.outcomes.test_outcomes_in_time import YEAR, ago
from tests.support.bundles import as_csv, swiss_rows
from tests.support.cohorts import numbers_only
from tests.support.service import HEART, Service, answered, refused
from tests.support.table_commands import nearcase
from tests.support.versions import API, MODEL, added, models, saved


def flags(count, seed):
    random = np.random.default_rng(seed)
    rows = random.integers(2, size=(count, 3)).astype(float)
    return rows, random.random(count) < 0.2 + 0.2 * rows.sum(axis=1)


def children(count, seed):
    """Age in months, weight in whole kilograms, breaths a minute by fours, sex and three signs."""
    random = np.random.default_rng(seed)
    months = random.integers(2, 60, count)
    weight = (5 + months / 5 + random.normal(0, 1.5, count)).round()
    breaths = 4 * random.normal(12, 2, count).round()
    signs = random.random((count, 4)) < [0.5, 0.4, 0.3, 0.25]
    return np.column_stack([months, weight, breaths, signs]), random.random(count) < 0.1 + 0.4 * signs[:, 1]


def bundle_of(rows, outcomes, horizon=None):
    spec, cohort = numbers_only(rows, outcomes)
    fitted = fit(spec, cohort, TrainingOptions(Recipe.GRNN))
    spec = replace(fitted.spec, outcome=replace(fitted.spec.outcome, horizon=horizon))
    return Bundle(MODEL, spec, fitted.model, {})


def table(rows, outcomes, **fields):
    return [
        {f"x{at}": value for at, value in enumerate(row)} | {"outcome": int(outcome), **fields}
        for row, outcome in zip(rows.tolist(), outcomes, strict=True)
    ]


def named(rows):
    return [row | {"patient_id": f"p{at}"} for at, row in enumerate(rows)]


def without(rows, *columns):
    return [{name: cell for name, cell in row.items() if name not in columns} for row in rows]


def upload(steward, rows, model=API, **params):
    return steward.post(f"{model}/samples", content=as_csv(rows), params={"confirm": True, **params})


def label(steward, rows, model=API, **params):
    results = answered(steward.post(f"{model}/scores/batch", content=as_csv(without(rows, "outcome"))))
    pairs = zip(results["results"], rows, strict=True)
    outcomes = [{"score_id": one["id"], "outcome": row["outcome"]} for one, row in pairs if "id" in one]
    return answered(steward.post(f"{model}/outcomes", content=as_csv(outcomes), params=params))


def validated(bundle, rows, folder):
    (path := folder / "table.csv").write_bytes(as_csv(rows))
    run = nearcase("validate", bundle, path, "--json", "--confirm")
    assert run.status == 0, run.err
    return json.loads(run.out)


def heart_training_rows(count, seed):
    with (MODELS / "heart" / "data.csv").open() as file:
        return without(Random(seed).sample(list(csv.DictReader(file)), count), "site")


@pytest.fixture
def coarse(database_url, tmp_path):
    with Service(database_url, saved(bundle_of(*flags(300, 0)), tmp_path)) as service:
        yield service


@pytest.mark.parametrize(
    "scored", [table(*flags(100, 2)), named(table(*flags(100, 2)))], ids=["bare", "named"]
)
def test_other_patients_with_the_same_flags_are_all_exported_and_compared(coarse, tmp_path, scored):
    steward = coarse.client("steward")
    answered(upload(steward, table(*flags(100, 1))), 201)
    label(steward, scored)
    assert len(rows_of(fetched(steward, API))) == 200
    candidate = added(coarse, bundle_of(*flags(300, 3)), tmp_path)
    assert json.loads(models(coarse, "compare", MODEL, candidate, "--json")[1])["overall"]["patients"] == 200


def test_a_table_of_flags_that_is_uploaded_and_then_scored_is_exported_once(coarse):
    steward, rows = coarse.client("steward"), table(*flags(100, 1))
    answered(upload(steward, rows), 201)
    label(steward, named(Random(0).sample(rows, 100)))
    assert len(rows_of(fetched(steward, API))) == 100


def test_one_more_patient_with_common_flags_is_never_dropped_in_silence(coarse):
    steward, rows = coarse.client("steward"), table(*flags(100, 1))
    answered(upload(steward, rows), 201)
    assert "alike=different" in refused(upload(steward, rows[40:41]))["detail"]
    assert label(steward, rows[40:41], remember=True, confirm=True)["samples"]["added"] == 1


def test_waiting_rows_make_way_for_themselves_and_not_for_others_of_their_day(database_url, tmp_path):
    with Service(database_url, saved(bundle_of(*flags(300, 0), horizon="2 years"), tmp_path)) as service:
        steward, day = service.client("steward"), ago(YEAR)
        for seed in (1, 2, 1):
            answered(upload(steward, table(*flags(100, seed), observed_at=day)))
        assert answered(steward.get(f"{API}/memory"))["waiting"]["count"] == 200


@pytest.mark.parametrize("lacking", [(), ("st_slope",)])
@pytest.mark.parametrize("count", [3, 60])
def test_patients_who_are_uploaded_without_identifiers_and_scored_with_them_are_exported_once(
    steward, count, lacking
):
    rows = [row for row in swiss_rows() if row["max_heart_rate"]]
    answered(upload(steward, without(rows[:count], *lacking), HEART), 201)
    assert label(steward, named(rows[:60])[::-1], HEART)["recorded"] == 60
    assert [row["patient_id"] for row in rows_of(fetched(steward))] == [f"p{at}" for at in range(60)][::-1]


def test_rows_that_come_again_without_a_column_are_asked_about(steward):
    answered(steward.upload(swiss_rows()[:40]), 201)
    assert (
        len(
            refused(steward.upload(without(swiss_rows()[:40], "resting_ecg", "st_slope", "exercise_angina")))[
                "errors"
            ]
        )
        == 40
    )


@pytest.mark.parametrize("seed", range(3))
def test_training_rows_without_a_column_are_seen_by_an_upload_as_by_validate(
    steward, heart_bundle, tmp_path, seed
):
    rows = without(heart_training_rows(200, seed), "thallium")
    answer = answered(upload(steward, rows, HEART), 201)
    [warning] = [one["message"] for one in answer["warnings"] if one["code"] == "seen_in_training"]
    assert warning.startswith("200 of the rows")
    assert answer["after"]["auc"] is None
    others = [row for row in without(swiss_rows(), "thallium") if row["max_heart_rate"]]
    assert validated(heart_bundle, rows + others, tmp_path)["rows"]["judged"] == len(others)


@pytest.mark.parametrize("seed", range(1, 4))
def test_validate_drops_none_of_another_regions_children(tmp_path, seed):
    training, others = children(600, 0), children(868, seed)
    assert sum(row in training[0].tolist() for row in others[0].tolist()) > 20
    found = validated(saved(bundle_of(*training), tmp_path), table(*others), tmp_path)
    assert found["rows"]["judged"] == 868


def test_validate_finds_those_childrens_training_rows_in_any_order(tmp_path):
    training = children(600, 0)
    rows = Random(0).sample(table(*training) + table(*children(200, 1)), 800)
    assert validated(saved(bundle_of(*training), tmp_path), rows, tmp_path)["rows"]["judged"] == 200
