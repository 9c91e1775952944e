"""Whether the probabilities can be taken at their word (Van Calster et al. 2019)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from nearcase.domain.scores.prediction import LEAST_PROBABILITY
from nearcase.evaluation.metrics.disclosure import quantile_bins
from nearcase.evaluation.metrics.intervals import Estimate, share_of, share_with_error, symmetric
from nearcase.evaluation.metrics.scored import Scored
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


def calibration_curve(scored: Scored, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
    """Event rates in bins of like risk, lowest first. Empty for under ten patients."""
    bins = [scored.take(among) for among in quantile_bins(scored, most_bins)]
    return tuple(
        CalibrationBin(len(rows), rows.mean_of_all(rows.predicted), share_of(rows, rows.outcomes == 1))
        for rows in bins
    )


def observed_to_expected(scored: Scored) -> Estimate:
    """The number of events over the number predicted."""
    observed = scored.mean(scored.outcomes)
    expected = max(scored.mean_of_all(scored.predicted), LEAST_PROBABILITY)
    error = scored.standard_error(scored.shares * (scored.outcomes - observed / expected * scored.predicted))
    rate = share_with_error(observed, error, scored.patients)
    return Estimate(rate.value / expected, rate.low / expected, rate.high / expected)


def calibration_intercept(scored: Scored) -> Estimate | None:
    """What must be added to every logit for the mean risk to be right. 0 is ideal."""
    if scored.events in (0, np.count_nonzero(scored.shares)):
        return None
    return _last_coefficient(scored, _logits(scored), _with_free_level)


def calibration_slope(scored: Scored) -> Estimate | None:
    """The outcome's slope on the logit, ideally 1. None where the outcomes' risks do not overlap."""
    logits = _logits(scored)
    events, others = (logits.compress((scored.outcomes == each) & (scored.shares > 0)) for each in (1, 0))
    if not (events.size and others.size) or events.min() >= others.max() or others.min() >= events.max():
        return None
    return _last_coefficient(scored, logits - logits.mean(), _with_free_slope)


def _logits(scored: Scored) -> Floats:
    logits: Floats = logit(np.clip(scored.predicted, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
    return logits


def _with_free_level(logits: Floats, outcomes: Floats, shares: Floats) -> Observations:
    return Observations(Bernoulli(), np.ones((len(logits), 1)), outcomes, logits, shares)


def _with_free_slope(logits: Floats, outcomes: Floats, shares: Floats) -> Observations:
    design = np.stack([np.ones(len(logits)), logits]).T
    return Observations(Bernoulli(), design, outcomes, np.zeros(len(logits)), shares)


def _last_coefficient(
    scored: Scored, logits: Floats, regression: Callable[[Floats, Floats, Floats], Observations]
) -> Estimate:
    """The last weight of a logistic regression."""
    start = regression(*_binned(scored, logits)).mode(PRECISION).weights if len(scored) > BINS else None
    observations = regression(logits, scored.outcomes, scored.shares)
    mode = observations.mode(PRECISION, start, tolerance=1e-14)
    residuals = observations.derivatives(observations.link(mode.weights))[0]
    influences = (observations.design @ np.linalg.inv(mode.curvature)[-1]) * residuals
    return symmetric(float(mode.weights[-1]), scored.standard_error(influences))


def _binned(scored: Scored, logits: Floats) -> tuple[Floats, Floats, Floats]:
    """Each bin's mean logit, mean outcome and share."""
    bins = ((logits - logits.min()) * (BINS / max(np.ptp(logits), 1))).astype(np.intp)
    shares, of_logits, of_outcomes = (
        np.bincount(bins, scored.shares * each) for each in (1, logits, scored.outcomes)
    )
    filled = shares > 0
    weights = shares[filled].astype(np.float64)
    return of_logits[filled] / weights, of_outcomes[filled] / weights, weights
