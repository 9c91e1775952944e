"""Whether the probabilities can be taken at their word (Van Calster et al. 2019)."""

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
    return _last_coefficient(scored, np.ones((1, len(scored))), offset=_logits(scored))


def calibration_slope(scored: Scored) -> Estimate | None:
    """The outcome's slope on the logit, ideally 1. None where the outcomes' risks do not overlap."""
    logits = _logits(scored)
    events, others = (logits[(scored.outcomes == each) & (scored.shares > 0)] for each in (1, 0))
    if not (events.size and others.size) or events.min() >= others.max() or others.min() >= events.max():
        return None
    design = np.stack([np.ones(len(scored)), logits - logits.mean()])
    return _last_coefficient(scored, design, offset=np.zeros(len(scored)))


def _logits(scored: Scored) -> Floats:
    logits: Floats = logit(np.clip(scored.predicted, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
    return logits


def _last_coefficient(scored: Scored, design: Floats, offset: Floats) -> Estimate:
    """The last weight of a logistic regression on the rows of `design`."""
    observations = Observations(Bernoulli(), design.T, scored.outcomes, offset, scored.shares)
    mode = observations.mode(PRECISION, tolerance=1e-14)
    residuals = observations.derivatives(observations.link(mode.weights))[0]
    influences = (np.linalg.inv(mode.curvature)[-1] @ design) * residuals
    return symmetric(float(mode.weights[-1]), scored.standard_error(influences))
