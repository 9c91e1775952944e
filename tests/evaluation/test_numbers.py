import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from nearcase.evaluation.metrics.numbers import coverage, number_performance
from nearcase.evaluation.metrics.predictions import Predictions


def noisy(seed):
    random = np.random.default_rng(seed)
    predicted = random.normal(100, 10, 200)
    return Predictions(predicted, predicted + random.normal(0, 10, 200))


def test_figures_for_a_number_agree_with_scikit_learn():
    scored = noisy(0)
    pair = scored.outcomes, scored.predicted

    figures = number_performance(scored)

    assert figures.root_mean_squared_error.value == pytest.approx(root_mean_squared_error(*pair))
    assert figures.mean_absolute_error.value == pytest.approx(mean_absolute_error(*pair))
    assert figures.r_squared.value == pytest.approx(r2_score(*pair))


def test_intervals_hold_the_truth_about_95_times_in_100():
    draws = [number_performance(noisy(seed)) for seed in range(500)]

    for name, truth in [("root_mean_squared_error", 10), ("r_squared", 0.5), ("bias", 0)]:
        assert 0.92 <= np.mean([not getattr(draw, name).excludes(truth) for draw in draws]) <= 0.98, name


def test_coverage_counts_the_outcomes_within_their_bounds():
    bounds = np.tile([2.0, 16.0], (20, 1))

    held = coverage(Predictions(np.zeros(20), np.arange(20.0), interval_ends=bounds), promised=0.9)

    assert (held.measured.value, held.mean_width) == pytest.approx((0.75, 14))
