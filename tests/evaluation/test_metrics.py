from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit, ndtr
from scipy.stats import binomtest
from sklearn.metrics import brier_score_loss, roc_auc_score

from nearcase.evaluation.metrics.calibration import calibration_curve, observed_to_expected
from nearcase.evaluation.metrics.intervals import proportion
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.metrics.risk import auc, auc_difference, performance, squared_error_difference
from tests.support.logistic import logistic

FIGURES = ["auc", "brier", "observed_to_expected", "calibration_slope", "calibration_intercept"]


def calibrated(count, seed=0):
    random = np.random.default_rng(seed)
    risks = expit(random.normal(-1, 1.5, count))
    return Predictions(risks, (random.random(count) < risks).astype(float))


def width(estimate):
    return estimate.high - estimate.low


def test_figures_agree_with_scikit_learn_even_with_ties():
    scored = calibrated(500)
    scored = replace(scored, predicted=np.clip(scored.predicted.round(1), 0.05, 0.95))
    line = logistic(1e12).fit(logit(scored.predicted)[:, None], scored.outcomes)

    figures = performance(scored)

    assert figures.auc.value == pytest.approx(roc_auc_score(scored.outcomes, scored.predicted))
    assert figures.brier.value == pytest.approx(brier_score_loss(scored.outcomes, scored.predicted))
    assert figures.calibration_slope.value == pytest.approx(line.coef_[0, 0], abs=1e-5)
    assert figures.observed_to_expected.value == pytest.approx(scored.outcomes.sum() / scored.predicted.sum())


@pytest.mark.parametrize("shift", [-9, -1, 0, 4, 9])
def test_the_intercept_is_the_shift_that_makes_the_mean_risk_right(shift):
    scored = calibrated(400)
    logits = logit(scored.predicted) / 2 + shift

    intercept = performance(replace(scored, predicted=expit(logits))).calibration_intercept

    assert expit(logits + intercept.value).mean() == pytest.approx(scored.outcomes.mean())


def test_intervals_hold_the_truth_about_95_times_in_100():
    truth = performance(calibrated(300_000, seed=999))
    draws = [performance(calibrated(200, seed)) for seed in range(400)]

    for name in FIGURES:
        held = np.mean([not getattr(draw, name).excludes(getattr(truth, name).value) for draw in draws])
        assert 0.92 <= held <= 0.98, name


def test_repeating_each_patients_visit_does_not_narrow_an_interval():
    once = calibrated(300)
    patients = np.repeat(np.arange(300), 5)
    repeated = replace(once.take(patients), groups=patients)

    for name in FIGURES:
        expected = width(getattr(performance(once), name))
        assert width(getattr(performance(repeated), name)) == pytest.approx(expected, rel=0.01), name


def test_a_case_control_sample_gives_the_populations_figures_at_its_prevalence():
    population = calibrated(100_000)
    sample = population.take((population.outcomes == 1) | (np.arange(100_000) % 8 == 0))

    weighted = performance(sample.at_prevalence(population.outcomes.mean()))

    assert performance(sample).observed_to_expected.value > 1.5
    for name in FIGURES:
        expected = getattr(performance(population), name).value
        assert getattr(weighted, name).value == pytest.approx(expected, abs=0.03), name


def test_intervals_hold_the_truth_in_a_case_control_sample_and_in_a_part_of_it():
    population, random = calibrated(100_000), np.random.default_rng(1)
    by_outcome = [np.flatnonzero(population.outcomes == outcome) for outcome in (0, 1)]
    held = []
    for _ in range(400):
        sample = population.take(np.concatenate([random.choice(rows, 200) for rows in by_outcome]))
        whole = sample.at_prevalence(population.outcomes.mean())
        held.append(
            [
                not observed_to_expected(each).excludes(1)
                for each in (whole, whole.take(whole.predicted < 0.3))
            ]
        )

    assert np.mean(held, axis=0) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("hits", [0, 3, 20])
def test_a_share_has_wilsons_interval(hits):
    expected = binomtest(hits, 20).proportion_ci(method="wilson")

    share = proportion(calibrated(20), np.arange(20) < hits)

    assert (share.low, share.high) == pytest.approx((expected.low, expected.high))


def test_rows_of_one_outcome_have_no_auc_slope_or_intercept():
    figures = performance(Predictions(np.full(20, 0.2), np.zeros(20)))

    assert (figures.auc, figures.calibration_slope, figures.calibration_intercept) == (None, None, None)
    assert figures.observed_to_expected.value == 0 < figures.observed_to_expected.high


def test_a_perfect_ranking_of_few_rows_is_not_certain():
    scored = Predictions(np.linspace(0.1, 0.9, 20), np.repeat([0.0, 1.0], 10))

    assert auc(scored).value == 1
    assert auc(scored).low < 0.9
    assert performance(scored).calibration_slope is None


def test_paired_differences_see_a_small_loss_that_separate_intervals_miss():
    good = calibrated(1500)
    noise = np.random.default_rng(1).normal(0, 0.5, 1500)
    worse = replace(good, predicted=expit(logit(good.predicted) + noise))

    assert auc(worse).high > auc(good).low
    assert auc_difference(good, worse).low > 0
    assert squared_error_difference(good, worse).high < 0


@pytest.mark.parametrize("count", [10, 19, 35, 1000])
def test_calibration_bins_hold_every_row_and_ten_or_more_each(count):
    scored = calibrated(count)
    curve = calibration_curve(replace(scored, predicted=scored.predicted.round(1)))

    assert min(part.count for part in curve) >= 10
    assert sum(part.count for part in curve) == count
    assert sum(part.count * part.observed.value for part in curve) == pytest.approx(scored.events)


def test_many_visits_of_nine_patients_give_no_calibration_curve():
    assert calibration_curve(replace(calibrated(90), groups=np.arange(90) % 9)) == ()


@pytest.mark.parametrize("few", [2, 3, 6])
def test_the_interval_of_an_auc_holds_with_very_few_patients_without_the_event(few):
    random, outcomes = np.random.default_rng(few), np.repeat([0.0, 1.0], [few, 60])
    found = [auc(Predictions(expit(random.normal(outcomes)), outcomes)) for _ in range(500)]
    assert np.mean([not each.excludes(ndtr(0.5**0.5)) for each in found]) >= 0.93


def test_a_large_tables_slope_and_intercept_are_those_of_the_exact_likelihood():
    random = np.random.default_rng(0)
    logits = random.normal(-2, 1.5, 5000)
    outcomes = 1.0 * (0.5 + 0.7 * logits + random.logistic(size=5000) > 0)
    found = performance(Predictions(expit(logits), outcomes))
    exact = logistic(1e8).fit(logits[:, None], outcomes)
    assert found.calibration_slope.value == pytest.approx(exact.coef_[0, 0], abs=1e-6)
    assert expit(logits + found.calibration_intercept.value).sum() == pytest.approx(outcomes.sum())
