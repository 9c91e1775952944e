"""Whether the probabilities can be taken at their word (Van Calster et al. 2019)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from nearcase.domain.scores.prediction import DECIMALS
from nearcase.evaluation.metrics.disclosure import quantile_bins
from nearcase.evaluation.metrics.intervals import Estimate, share_of, share_with_error, symmetric
from nearcase.evaluation.metrics.scored import Scored
from nearcase.kernels.arrays import Floats

SMALLEST_PROBABILITY = 10.0**-DECIMALS
NEWTON_STEPS = 100


@dataclass(frozen=True)
class CalibrationBin:
    count: int
    predicted: float
    observed: Estimate


def calibration_curve(scored: Scored, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
    """Event rates in bins of like risk, lowest first. Empty for under ten patients."""
    is_event = scored.outcomes == 1
    return tuple(
        CalibrationBin(
            count=int(among.sum()),
            predicted=scored.mean(scored.predicted * among) / scored.mean(among),
            observed=share_of(scored, is_event, among),
        )
        for among in quantile_bins(scored, most_bins)
    )


def observed_to_expected(scored: Scored) -> Estimate:
    """Above 1, there were more events than predicted."""
    observed = scored.mean(scored.outcomes)
    expected = max(scored.mean(scored.predicted), SMALLEST_PROBABILITY)
    error = scored.standard_error(scored.shares * (scored.outcomes - observed / expected * scored.predicted))
    rate = share_with_error(observed, error, scored.patients)
    return Estimate(rate.value / expected, rate.low / expected, rate.high / expected)


def calibration_intercept(scored: Scored) -> Estimate | None:
    """What must be added to every logit for the mean risk to be right. 0 is ideal."""
    if scored.events in (0, len(scored)):
        return None
    return _last_coefficient(scored, np.ones((1, len(scored))), offset=_logits(scored))


def calibration_slope(scored: Scored) -> Estimate | None:
    """1 is ideal; below it, the risks are too extreme. None where the outcomes' risks do not overlap."""
    logits = _logits(scored)
    events, others = logits[scored.outcomes == 1], logits[scored.outcomes == 0]
    if not (events.size and others.size) or events.min() >= others.max() or others.min() >= events.max():
        return None
    design = np.stack([np.ones(len(scored)), logits - logits.mean()])
    return _last_coefficient(scored, design, offset=np.zeros(len(scored)))


def _logits(scored: Scored) -> Floats:
    logits: Floats = logit(np.clip(scored.predicted, SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY))
    return logits


def _last_coefficient(scored: Scored, design: Floats, offset: Floats) -> Estimate | None:
    """Logistic regression on the rows of `design`, by Newton's method."""
    coefficients = np.zeros(len(design))
    for _ in range(NEWTON_STEPS):
        fitted = expit(coefficients @ design + offset)
        residuals = scored.shares * (scored.outcomes - fitted)
        inverse = np.linalg.pinv((design * (scored.shares * fitted * (1 - fitted))) @ design.T)
        step = inverse @ (design @ residuals)
        # Far from the answer the curvature vanishes, and a full step would overshoot for good.
        coefficients += step / max(1.0, np.abs(step).max() / (1 + np.abs(coefficients).max() / 4))
        if np.abs(step).max() < 1e-7:
            influences = (inverse[-1] @ design) * residuals
            return symmetric(float(coefficients[-1]), scored.standard_error(influences))
    return None
