from dataclasses import replace

import pytest
from joblib import parallel_config

from nearcase.domain.spec import TaskKind
from nearcase.reports.measures import comparison_table
from nearcase.training.validation.comparison import compare_models, contenders
from tests.support.cohorts import made_up


def test_trees_lose_to_linear_regression_on_a_linear_outcome():
    pytest.importorskip("xgboost")
    spec, cohort = made_up(60, TaskKind.NUMBER)
    cohort = replace(cohort, outcomes=cohort.rows[:, 0] + cohort.rows[:, 1])
    rivals = {
        name: contenders(made_up(20, TaskKind.NUMBER)[0])[name] for name in ("linear regression", "XGBoost")
    }

    with parallel_config(backend="sequential"):
        header, linear, boosted = comparison_table(compare_models(spec, cohort, rivals))

    assert linear[header.index("R²")] == "1.000"
    assert (linear[-1], boosted[-1]) == ("baseline", "worse")
