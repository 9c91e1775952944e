"""How good predicted numbers are."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from nearcase.evaluation.metrics.calibration import CalibrationBin
from nearcase.evaluation.metrics.disclosure import quantile_bins
from nearcase.evaluation.metrics.intervals import (
    Estimate,
    Signal,
    mean_and_error,
    positive,
    share_of,
    symmetric,
)
from nearcase.evaluation.metrics.risk import squared_errors
from nearcase.evaluation.metrics.scored import Scored
from nearcase.kernels.arrays import Floats

# As a share of the root mean squared error. A smaller bias is lost among the misses.
NOTABLE_BIAS = 0.1


@dataclass(frozen=True)
class NumberPerformance:
    count: int
    root_mean_squared_error: Estimate
    mean_absolute_error: Estimate
    r_squared: Estimate | None
    # Predicted minus observed.
    bias: Estimate

    @property
    def error(self) -> tuple[str, str]:
        return "the root mean squared error", f"{self.root_mean_squared_error.value:,.4g}"

    @property
    def level_fault(self) -> str | None:
        """What is clearly wrong with the mean prediction, if anything."""
        bias = self.bias
        if not bias.excludes(0) or abs(bias.value) <= NOTABLE_BIAS * self.root_mean_squared_error.value:
            return None
        side = "high" if bias.value > 0 else "low"
        return f"predictions are too {side}: the bias is {bias.value:+,.3g}, where 0 is right"

    @property
    def signal(self) -> Signal:
        # A normal score that has an AUC of 0.7 explains 0.12 of the variance.
        return Signal("R-squared", self.r_squared, chance=0, weak_below=0.12)


@dataclass(frozen=True)
class Coverage:
    """How often the served interval held the true number."""

    promised: float
    measured: Estimate
    mean_width: float


def number_performance(scored: Scored) -> NumberPerformance:
    errors = scored.predicted - scored.outcomes
    squared = positive(*mean_and_error(scored, errors**2))
    return NumberPerformance(
        count=len(scored),
        root_mean_squared_error=Estimate(sqrt(squared.value), sqrt(squared.low), sqrt(squared.high)),
        mean_absolute_error=positive(*mean_and_error(scored, np.abs(errors))),
        r_squared=_r_squared(scored),
        bias=symmetric(*mean_and_error(scored, errors)),
    )


def coverage(scored: Scored, bounds: Floats, promised: float) -> Coverage:
    low, high = bounds.T
    held = (low <= scored.outcomes) & (scored.outcomes <= high)
    return Coverage(promised, share_of(scored, held), scored.mean(high - low))


def agreement_curve(scored: Scored, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
    """The mean outcome in bins of like prediction, lowest first."""
    bins = [scored.take(among) for among in quantile_bins(scored, most_bins)]
    return tuple(
        CalibrationBin(len(rows), rows.mean(rows.predicted), symmetric(*mean_and_error(rows, rows.outcomes)))
        for rows in bins
    )


def _r_squared(scored: Scored) -> Estimate | None:
    if np.ptp(scored.outcomes) == 0:
        return None
    errors, spread = squared_errors(scored), (scored.outcomes - scored.mean(scored.outcomes)) ** 2
    ratio = scored.mean(errors) / scored.mean(spread)
    error = scored.standard_error(scored.shares * (errors - ratio * spread) / scored.mean(spread))
    unexplained = positive(ratio, error)
    return Estimate(1 - ratio, 1 - unexplained.high, 1 - unexplained.low)
