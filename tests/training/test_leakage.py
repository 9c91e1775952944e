import numpy as np
import pytest

from nearcase.domain.spec import TaskKind
from nearcase.training.checks import leakage_warnings
from tests.support.cohorts import made_up

NOISE = np.random.default_rng(0).normal(size=400)
LEAKS = {
    "a noisy copy": lambda outcomes, column: outcomes + 0.15 * outcomes.std() * NOISE,
    "a copy with mistakes": lambda outcomes, column: np.where(np.arange(400) < 8, 1 - outcomes, outcomes),
    "measured only in the well": lambda outcomes, column: np.where(outcomes == 1, np.nan, column),
}


@pytest.mark.parametrize(
    ("task", "leak"),
    [(task, "a noisy copy") for task in TaskKind]
    + [(TaskKind.TWO_CLASSES, leak) for leak in list(LEAKS)[1:]],
)
def test_a_column_that_gives_the_outcome_away_is_named(task, leak):
    spec, cohort = made_up(400, task)
    cohort.rows[:, 2] = LEAKS[leak](cohort.outcomes, cohort.rows[:, 2])

    [warning] = leakage_warnings(spec, cohort)

    assert '"weight"' in warning.message


@pytest.mark.parametrize("task", TaskKind)
def test_honest_predictors_raise_no_warning(task):
    assert leakage_warnings(*made_up(400, task)) == ()
