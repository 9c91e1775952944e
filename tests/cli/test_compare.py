import json
import sys

from tests.support.table_commands import clinic, nearcase, write_table


def test_every_contender_is_judged_and_timed_and_a_missing_xgboost_is_said(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    table = write_table(tmp_path / "clinic.csv", clinic(80, strength=3))

    run = nearcase("compare", table, "--outcome", "outcome", "--json")

    models = {each["name"]: each for each in json.loads(run.out)["models"]}
    assert list(models) == [
        *("blend", "grnn", "regression", "textbook", "textbook, raw", "cacc-forest"),
        *("logistic regression", "random forest", "two-layer MLP", "GRNN + forest soft vote"),
    ]
    assert all(each["figures"]["auc"]["value"] > 0.7 and each["seconds"] > 0 for each in models.values())
    assert models["textbook"]["figures"]["brier"] != models["textbook, raw"]["figures"]["brier"]
    assert "nearcase[compare]" in run.err
