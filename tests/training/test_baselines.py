from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from nearcase.domain.spec import TaskKind
from nearcase.training.validation.baselines import regression
from tests.support.cohorts import made_up, true_logit


def test_logistic_regression_is_a_fair_rival():
    spec, cohort = made_up(1000)
    new = made_up(300, seed=1)[1]

    assert np.abs(regression(spec, cohort, new) - expit(true_logit(new.rows))).mean() < 0.05


def test_a_class_that_a_fold_lacks_keeps_its_column():
    spec, cohort = made_up(150, TaskKind.SEVERAL_CLASSES)

    risks = regression(spec, cohort.take(np.flatnonzero(cohort.outcomes != 1)), cohort)

    assert not risks[:, 1].any()
    assert risks[cohort.outcomes == 2, 2].mean() > 0.6


@pytest.mark.parametrize("events", [0, 1])
def test_a_fold_with_hardly_an_event_gives_low_risks(events):
    spec, cohort = made_up(60)
    cohort = replace(cohort, outcomes=(np.arange(60) < events).astype(float))

    assert regression(spec, cohort, cohort).mean() == pytest.approx(events / 60, abs=0.005)
