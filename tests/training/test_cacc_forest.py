from dataclasses import replace

import numpy as np
import pytest

from nearcase.domain.cases.encoding import EncodedCases
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from tests.support.cohorts import numbers_only

GLUCOSE = np.arange(100.0, 160.0)[:, None]


def fitted_on(events):
    spec, cohort = numbers_only(GLUCOSE, events)
    spec = replace(spec, features=(replace(spec.features[0], name="glucose", unit="mg/dL"),))
    return fit(spec, cohort, TrainingOptions(Recipe.CACC_FOREST))


@pytest.fixture(scope="module")
def fitted():
    return fitted_on(GLUCOSE[:, 0] > 127)


def test_intervals_are_told_in_words(fitted):
    assert fitted.learnt.intervals == {"glucose": ("glucose up to 127.5 mg/dL", "glucose above 127.5 mg/dL")}


def test_the_served_score_steps_at_the_cut_and_nowhere_else(fitted):
    risks = fitted.model.predict(EncodedCases(np.array([[100], [127.5], [127.501], [159]]))).values

    assert risks[0] == risks[1] < 0.1
    assert risks[2] == risks[3] > 0.9


def test_an_interval_of_under_ten_rows_is_not_shown_on_its_own():
    intervals = fitted_on((GLUCOSE[:, 0] > 127) & (GLUCOSE[:, 0] < 155)).learnt.intervals["glucose"]

    assert intervals == ("glucose up to 127.5 mg/dL", "glucose above 127.5 mg/dL (2 narrow intervals)")
