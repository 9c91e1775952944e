"""Whether the probabilities can be taken at their word (Van Calster et al. 2019)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from nearcase.domain.scores.prediction import LEAST_PROBABILITY
from nearcase.evaluation.metrics.disclosure import quantile_bins
from nearcase.evaluation.metrics.intervals import Estimate, proportion, proportion_interval, wald_interval
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.kernels.arrays import Floats
from nearcase.kernels.newton import Bernoulli, Observations

# Too slight to move a coefficient. It keeps the curvature invertible where every risk is at 0 or 1.
PRECISION = 1e-14
# A fit to more rows than this starts from one to so many bins of like risk, which saves most of its steps.
BINS = 2000


@dataclass(frozen=True)
class CalibrationBin:
    count: int
    predicted: float
    observed: Estimate


def calibration_curve(predictions: Predictions, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
    """Event rates in bins of like risk, lowest first. Empty for under ten patients."""
    bins = [predictions.take(among) for among in quantile_bins(predictions, most_bins)]
    return tuple(
        CalibrationBin(len(rows), rows.mean_of_all(rows.predicted), proportion(rows, rows.outcomes == 1))
        for rows in bins
    )


def observed_to_expected(predictions: Predictions) -> Estimate:
    """The number of events over the number predicted."""
    risks, outcomes = predictions.predicted, predictions.outcomes
    observed, expected = predictions.mean(outcomes), max(predictions.mean_of_all(risks), LEAST_PROBABILITY)
    error = predictions.standard_error(predictions.weights * (outcomes - observed / expected * risks))
    rate = proportion_interval(observed, error, predictions.patients)
    return Estimate(rate.value / expected, rate.low / expected, rate.high / expected)


def calibration_intercept(predictions: Predictions) -> Estimate | None:
    """What must be added to every logit for the mean risk to be right. 0 is ideal."""
    if predictions.events in (0, np.count_nonzero(predictions.weights)):
        return None
    return _last_coefficient(predictions, _logits(predictions), _with_free_level)


def calibration_slope(predictions: Predictions) -> Estimate | None:
    """The outcome's slope on the logit, ideally 1. None where the outcomes' risks do not overlap."""
    logits, is_known = _logits(predictions), predictions.weights > 0
    events, others = (logits.compress((predictions.outcomes == each) & is_known) for each in (1, 0))
    if not (events.size and others.size) or events.min() >= others.max() or others.min() >= events.max():
        return None
    return _last_coefficient(predictions, logits - logits.mean(), _with_free_slope)


def _logits(predictions: Predictions) -> Floats:
    logits: Floats = logit(np.clip(predictions.predicted, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
    return logits


def _with_free_level(logits: Floats, outcomes: Floats, weights: Floats) -> Observations:
    return Observations(Bernoulli(), np.ones((len(logits), 1)), outcomes, logits, weights)


def _with_free_slope(logits: Floats, outcomes: Floats, weights: Floats) -> Observations:
    design = np.stack([np.ones(len(logits)), logits]).T
    return Observations(Bernoulli(), design, outcomes, np.zeros(len(logits)), weights)


def _last_coefficient(
    predictions: Predictions, logits: Floats, regression: Callable[[Floats, Floats, Floats], Observations]
) -> Estimate:
    """The last weight of a logistic regression."""
    is_large = len(predictions) > BINS
    start = regression(*_binned(predictions, logits)).mode(PRECISION).weights if is_large else None
    observations = regression(logits, predictions.outcomes, predictions.weights)
    mode = observations.mode(PRECISION, start, tolerance=1e-14)
    residuals = observations.derivatives(observations.link(mode.weights))[0]
    influences = (observations.design @ np.linalg.inv(mode.curvature)[-1]) * residuals
    return wald_interval(float(mode.weights[-1]), predictions.standard_error(influences))


def _binned(predictions: Predictions, logits: Floats) -> tuple[Floats, Floats, Floats]:
    """Each bin's mean logit, mean outcome and weight."""
    bins = ((logits - logits.min()) * (BINS / max(np.ptp(logits), 1))).astype(np.intp)
    totals, of_logits, of_outcomes = (
        np.bincount(bins, predictions.weights * each) for each in (1, logits, predictions.outcomes)
    )
    filled = totals > 0
    weights = totals[filled].astype(np.float64)
    return of_logits[filled] / weights, of_outcomes[filled] / weights, weights
