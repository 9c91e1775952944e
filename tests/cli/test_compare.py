import json
import re
import sys

import pytest

from tests.support.table_commands import clinic, nearcase, write_table


def test_every_contender_is_judged_and_timed(tmp_path):
    pytest.importorskip("xgboost")
    table = write_table(tmp_path / "clinic.csv", clinic(80, strength=3))

    run = nearcase("compare", table, "--outcome", "outcome", "--json")

    models = {each["name"]: each for each in json.loads(run.out)["models"]}
    assert list(models) == [
        *("blend", "grnn", "textbook", "textbook, raw", "cacc-forest"),
        *("logistic regression", "random forest", "XGBoost", "two-layer MLP", "GRNN + forest soft vote"),
    ]
    assert all(each["figures"]["auc"]["value"] > 0.7 and each["seconds"] > 0 for each in models.values())
    assert models["textbook"]["figures"]["brier"] != models["textbook, raw"]["figures"]["brier"]


def test_a_number_is_compared_in_a_table_and_a_missing_xgboost_is_said(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    columns = clinic(50)
    table = write_table(
        tmp_path / "clinic.csv", {**columns, "outcome": columns["glucose"] + 2 * columns["age"]}
    )

    run = nearcase("compare", table, "--outcome", "outcome")

    assert run.status == 0, run.err
    assert "nearcase[compare]" in run.err
    assert "XGBoost" not in run.out
    # The outcome is exactly linear, so nothing can match linear regression.
    assert re.search(r"^random forest .* worse$", run.out, re.MULTILINE)
