"""How good predicted numbers are."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from nearcase.evaluation.metrics.calibration import CalibrationBin
from nearcase.evaluation.metrics.disclosure import quantile_bins
from nearcase.evaluation.metrics.intervals import (
    Discrimination,
    Estimate,
    log_interval,
    mean_and_error,
    proportion,
    wald_interval,
)
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.metrics.risk import squared_errors
from nearcase.kernels.arrays import Bools, Floats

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
    def level_miscalibration(self) -> str | None:
        """What is clearly wrong with the mean prediction, if anything."""
        bias = self.bias
        if not bias.excludes(0) or abs(bias.value) <= NOTABLE_BIAS * self.root_mean_squared_error.value:
            return None
        side = "high" if bias.value > 0 else "low"
        return f"predictions are too {side}: the bias is {bias.value:+,.3g}, where 0 is right"

    @property
    def discrimination(self) -> Discrimination:
        # A normal score that has an AUC of 0.7 explains 0.12 of the variance.
        return Discrimination("R-squared", self.r_squared, chance=0, weak_below=0.12)


@dataclass(frozen=True)
class NumberFigures(NumberPerformance):
    # The share of outcomes that lay within their interval.
    coverage: Estimate


@dataclass(frozen=True)
class Coverage:
    """How often the served interval held the true number."""

    promised: float
    measured: Estimate
    mean_width: float


def number_performance(predictions: Predictions) -> NumberPerformance:
    """Every headline figure of a number, for one row or more."""
    errors = predictions.predicted - predictions.outcomes
    squared = log_interval(*mean_and_error(predictions, errors**2))
    return NumberPerformance(
        count=len(predictions),
        root_mean_squared_error=Estimate(sqrt(squared.value), sqrt(squared.low), sqrt(squared.high)),
        mean_absolute_error=log_interval(*mean_and_error(predictions, np.abs(errors))),
        r_squared=_r_squared(predictions),
        bias=wald_interval(*mean_and_error(predictions, errors)),
    )


def coverage(predictions: Predictions, promised: float) -> Coverage:
    """How often the prediction intervals hold the outcome, and their mean width."""
    assert predictions.interval_ends is not None
    low, high = predictions.interval_ends.T
    return Coverage(promised, proportion(predictions, is_covered(predictions)), predictions.mean(high - low))


def is_covered(predictions: Predictions) -> Bools:
    """Whether each outcome lies within its prediction interval. Shape (rows,)."""
    assert predictions.interval_ends is not None
    low, high = predictions.interval_ends.T
    return np.asarray((low <= predictions.outcomes) & (predictions.outcomes <= high))


def agreement_curve(predictions: Predictions, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
    """The mean outcome in bins of like prediction, lowest first."""
    bins = [predictions.take(among) for among in quantile_bins(predictions, most_bins)]
    return tuple(
        CalibrationBin(len(one), one.mean(one.predicted), wald_interval(*mean_and_error(one, one.outcomes)))
        for one in bins
    )


def robust_spread(values: Floats) -> float:
    """A standard deviation that a few wild values cannot inflate, and so hide behind."""
    return float(np.clip(values, *np.quantile(values, [0.02, 0.98], method="nearest")).std() or values.std())


def _r_squared(rows: Predictions) -> Estimate | None:
    if np.ptp(rows.outcomes) == 0:
        return None
    errors, spread = squared_errors(rows), (rows.outcomes - rows.mean(rows.outcomes)) ** 2
    ratio = rows.mean(errors) / rows.mean(spread)
    error = rows.standard_error(rows.weights * (errors - ratio * spread) / rows.mean(spread))
    unexplained = log_interval(ratio, error)
    return Estimate(1 - ratio, 1 - unexplained.high, 1 - unexplained.low)
