import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from nearcase.evaluation.metrics.follow_up import CensoredPredictions
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.metrics.sample_size import (
    binary_sample_size,
    continuous_sample_size,
    sample_size_from_follow_up,
    sample_size_from_risks,
    survival_sample_size,
)


def test_the_worked_examples_of_pmsampsize():
    assert binary_sample_size(24, 0.288, rate=0.174) == 662
    assert survival_sample_size(30, 0.051, rate=0.065, mean_follow_up=2.07, horizon=2) == 5143
    assert continuous_sample_size(25, 0.2) == 918


def test_few_columns_still_need_enough_patients_for_the_overall_level():
    assert binary_sample_size(1, 0.288, rate=0.174) == 221
    assert continuous_sample_size(2, 0.7) == 236
    patients = survival_sample_size(1, 0.3, rate=0.2, mean_follow_up=3, horizon=5)
    margins = [
        np.exp(-1) - np.exp(-5 * (0.2 + 1.96 * np.sqrt(0.2 / (3 * n)))) for n in (patients, patients - 1)
    ]
    assert margins[0] <= 0.05 < margins[1]


def risks_and_outcomes():
    random = np.random.default_rng(0)
    risks = expit(random.normal(-1, 1.5, 2000))
    return risks, 1.0 * (random.random(2000) < risks)


def test_held_out_risks_are_taken_at_their_cox_snell_r_squared_at_any_prevalence():
    risks, outcomes = risks_and_outcomes()
    rate = outcomes.mean()
    explained = 1 - np.exp(2 * (log_loss(outcomes, risks) - log_loss(outcomes, np.full(2000, rate))))
    odds = risks / (1 - risks) * (0.01 / 0.99) / (rate / (1 - rate))
    for scored in (
        Predictions(risks, outcomes),
        Predictions(odds / (1 + odds), outcomes).at_prevalence(0.01),
    ):
        assert sample_size_from_risks(40, scored) == binary_sample_size(40, explained, rate)


def test_a_model_that_explains_nothing_is_taken_at_the_papers_default():
    outcomes = np.tile([0.0, 1.0], 50)
    assert sample_size_from_risks(20, Predictions(0.9 - 0.8 * outcomes, outcomes)) == binary_sample_size(
        20, 0.15 * 0.75, 0.5
    )


def test_follow_up_is_taken_at_the_likelihood_ratio_of_its_hazards():
    random = np.random.default_rng(0)
    hazards = np.exp(random.normal(-1, 1, 5000))
    ends, lost = random.exponential(1 / hazards), random.uniform(0, 2, 5000)
    scored = CensoredPredictions.of(-np.expm1(-hazards), np.minimum(ends, lost), 1.0 * (ends < lost))
    times, events = np.minimum(scored.times, 1), scored.outcomes
    rate = events.sum() / times.sum()
    gain = np.mean(events * np.log(hazards / rate) - (hazards - rate) * times)
    expected = survival_sample_size(30, 1 - np.exp(-2 * gain), rate, times.mean(), 1)
    assert sample_size_from_follow_up(30, scored) == pytest.approx(expected, rel=0.02)
