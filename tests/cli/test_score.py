import numpy as np
import pytest
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

from tests.support.bundles import as_csv
from tests.support.service import SEVERE
from tests.support.table_commands import clinic, nearcase, write_table


def trained(folder, columns):
    table, bundle = write_table(folder / "train.csv", columns), folder / "model.nearcase"
    run = nearcase(
        "train", table, "--outcome", "outcome", "--out", bundle, "--recipe", "grnn", "--no-validate"
    )
    assert run.status == 0, run.err
    return bundle


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("score"), clinic())


def score(bundle, columns):
    return nearcase("score", bundle, write_table(bundle.with_name("new.csv"), columns))


def test_new_patients_are_scored_in_order_with_their_identifiers(bundle):
    new = clinic(seed=1)

    run = score(bundle, new)

    risks = np.array([float(row["probability"]) for row in run.rows])
    assert run.status == 0
    assert [row["patient_id"] for row in run.rows] == new["patient_id"]
    assert roc_auc_score(new["outcome"], risks) > 0.75
    assert [row["tier"] for row in run.rows] == list(
        np.select([risks < 0.3, risks > 0.7], ["low", "high"], "medium")
    )


def test_a_bad_row_keeps_its_place_and_fails_the_command(bundle):
    run = score(bundle, {**clinic(3), "glucose": [100, "12o", 150]})

    assert run.status == 1
    assert [bool(row["probability"]) for row in run.rows] == [True, False, True]
    assert 'row 3, column "glucose"' in run.rows[1]["error"]
    assert "1 of 3 rows" in run.err


def test_a_table_of_bad_rows_alone_still_gets_its_rows(bundle):
    run = score(bundle, {**clinic(2), "sex": ["x", "y"]})

    assert run.status == 1
    assert [bool(row["error"]) for row in run.rows] == [True, True]


def test_an_unused_column_is_named_but_a_misspelt_one_is_an_error(bundle):
    columns = clinic(3)
    assert "ward" in score(bundle, {**columns, "ward": "abc"}).err

    columns["glucoes"] = columns.pop("glucose")
    run = score(bundle, columns)

    assert (run.status, run.out) == (1, "")
    assert '"glucose"' in run.err


def test_a_file_that_is_no_bundle_gets_a_plain_error(bundle):
    table = bundle.with_name("train.csv")

    run = nearcase("score", table, table)

    assert (run.status, run.out) == (1, "")
    assert "bundle" in run.err


def test_several_classes_get_a_probability_each(tmp_path):
    def banded(columns):
        return {
            **columns,
            "outcome": np.array(["hypo", "normal", "hyper"])[np.digitize(columns["glucose"], [110, 130])],
        }

    new = banded(clinic(seed=1))

    rows = score(trained(tmp_path, banded(clinic())), new).rows

    assert accuracy_score(new["outcome"], [row["predicted_class"] for row in rows]) > 0.8
    assert sum(float(rows[0][f"probability_{name}"]) for name in set(new["outcome"])) == pytest.approx(
        1, abs=1e-5
    )


def test_a_number_gets_a_value(tmp_path):
    def measured(columns):
        return {**columns, "outcome": columns["glucose"] + 2 * columns["age"]}

    new = measured(clinic(seed=1))

    rows = score(trained(tmp_path, measured(clinic())), new).rows

    assert r2_score(new["outcome"], [float(row["value"]) for row in rows]) > 0.8


def test_a_patients_dated_rows_lend_to_their_later_ones_as_in_a_batch(heart_bundle, tmp_path):
    visits = [{"observed_at": "2025-02-01", "resting_bp": 130}, {"observed_at": "2025-01-01", **SEVERE}]
    (table := tmp_path / "visits.csv").write_bytes(as_csv([{"patient_id": "p", **one} for one in visits]))
    later, earlier = nearcase("score", heart_bundle, table).rows
    assert (later["probability"], later["carried_forward"][:8]) == (earlier["probability"], "age; sex")
    assert nearcase("score", heart_bundle, table, "--no-carry-forward").rows[0]["error"]
