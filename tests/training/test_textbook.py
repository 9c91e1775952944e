import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import f1_score

from nearcase.domain.spec import TaskKind
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Imbalance, Recipe, SigmaMetric, TrainingOptions
from tests.support.cohorts import made_up


def textbook(spec, cohort, **options):
    return fit(spec, cohort, TrainingOptions(Recipe.TEXTBOOK, **options))


def kernel(rows, sigma):
    """The recipe's first steps, done another way."""
    table = pd.DataFrame(rows)
    table = table.fillna({**table[[0, 1, 2, 3]].mean(), **table[[4, 5]].mode().iloc[0]})
    columns = pd.get_dummies(table, columns=[5]).to_numpy(float)
    z = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    return np.exp(-cdist(z, z, "sqeuclidean") / (2 * sigma**2))


def rare_events(seed):
    spec, cohort = made_up(600, seed=seed)
    return spec, cohort.take(np.flatnonzero((cohort.outcomes == 0) | (np.arange(600) % 4 == 0)))


@pytest.mark.parametrize("imbalance", [Imbalance.NONE, Imbalance.WEIGHTS])
def test_the_raw_score_is_the_published_recipe(imbalance):
    spec, cohort = made_up(200)
    cohort.rows[:20, 1], cohort.rows[10:30, 5] = np.nan, np.nan

    fitted = textbook(spec, cohort, imbalance=imbalance)

    weights = kernel(cohort.rows, fitted.learnt.sigma_search.chosen)
    if imbalance is Imbalance.WEIGHTS:
        weights /= np.where(cohort.outcomes, cohort.outcomes.mean(), 1 - cohort.outcomes.mean())
    expected = weights @ cohort.outcomes / weights.sum(axis=1)
    assert fitted.model.kernel_means(cohort) == pytest.approx(expected, abs=1e-9)


def test_sigma_can_be_chosen_by_leave_one_out_f1():
    spec, cohort = made_up(200)

    curve = textbook(spec, cohort, sigma_metric=SigmaMetric.F1).learnt.sigma_search

    weights = kernel(cohort.rows, curve.sigmas[14]) - np.eye(200)
    assert curve.sigmas == pytest.approx(np.logspace(-2, 0.7, 20))
    assert curve.metric == "F1"
    assert curve.scores[14] == f1_score(cohort.outcomes, weights @ cohort.outcomes > weights.sum(axis=1) / 2)


@pytest.mark.parametrize("imbalance", [Imbalance.WEIGHTS, Imbalance.SMOTE])
def test_balancing_the_classes_inflates_the_raw_score_and_calibration_undoes_it(imbalance):
    new = rare_events(seed=1)[1]

    model = textbook(*rare_events(seed=0), imbalance=imbalance).model

    assert model.kernel_means(new).mean() > 2 * new.outcomes.mean()
    assert model.predict(new).values.mean() == pytest.approx(new.outcomes.mean(), abs=0.04)


def test_smote_does_not_judge_a_row_by_the_points_that_were_made_of_it():
    spec, cohort = rare_events(seed=0)
    noise = replace(cohort, outcomes=np.random.default_rng(0).permutation(cohort.outcomes))

    assert max(textbook(spec, noise, imbalance=Imbalance.SMOTE).learnt.sigma_search.scores) < 0.62


def test_a_logged_outcome_is_a_geometric_mean_with_an_interval_of_ratios():
    spec, cohort = made_up(200, TaskKind.NUMBER)
    skewed = replace(cohort, outcomes=np.exp(cohort.outcomes / 20))

    fitted = textbook(spec, skewed, log_outcome=True)

    estimates, weights = (
        fitted.model.predict(cohort),
        kernel(cohort.rows, fitted.learnt.sigma_search.chosen),
    )
    assert np.log(fitted.model.kernel_means(cohort)) == pytest.approx(
        weights @ cohort.outcomes / 20 / weights.sum(axis=1)
    )
    assert np.sqrt(estimates.interval_ends.prod(axis=1)) == pytest.approx(estimates.values)


def test_pruning_bounds_the_memory_and_says_what_it_cost():
    fitted = textbook(*made_up(400), prune_to=40)

    (note,) = fitted.notes
    before, after = map(float, re.search(r"Brier score from (\S+) to (\S+)\.$", note.message).groups())
    assert len(fitted.model.memory.points) == 40
    assert fitted.model.memory.weights.sum() == 400
    assert before < after < 0.24
