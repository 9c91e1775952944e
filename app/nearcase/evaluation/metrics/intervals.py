"""95% intervals in closed form, so that they cost no more than the figure and never vary between runs."""

from dataclasses import dataclass
from math import exp, sqrt

from scipy.special import expit, logit

from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.kernels.arrays import Bools, Floats

Z = 1.959963984540054
# Closer to 0 than this, a share or a standard error is rounding error.
NEGLIGIBLE = 1e-12


@dataclass(frozen=True, slots=True)
class Estimate:
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float

    def excludes(self, value: float) -> bool:
        """Whether the value lies outside the interval."""
        return not self.low <= value <= self.high


@dataclass(frozen=True)
class Discrimination:
    """The figure that says how well a model tells patients apart."""

    name: str
    estimate: Estimate | None
    chance: float
    weak_below: float

    @property
    def beats_chance(self) -> bool:
        return self.estimate is not None and self.estimate.low > self.chance


def wald_interval(value: float, error: float) -> Estimate:
    """The value with an interval of Z standard errors on each side."""
    return Estimate(value, value - Z * error, value + Z * error)


def log_interval(value: float, error: float) -> Estimate:
    """An interval that is symmetric in the logarithm, for a figure that cannot be negative."""
    factor = exp(Z * error / value) if value > 0 else 1.0
    return Estimate(value, value / factor, value * factor)


def logit_interval(value: float, error: float, count: int) -> Estimate:
    """An interval symmetric in the logit or, where the rows show no spread, that of a share of `count`."""
    if min(value, 1 - value, error) < NEGLIGIBLE:
        return wilson_interval(value, count)
    reach = Z * error / (value * (1 - value))
    return Estimate(value, float(expit(logit(value) - reach)), float(expit(logit(value) + reach)))


def wilson_interval(share: float, count: float) -> Estimate:
    """Wilson's (1927) interval for a share of `count` independent rows."""
    share = min(max(share, 0.0), 1.0)
    pull = Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = sqrt(share * (1 - share) * pull + pull**2 / 4) / (1 + pull)
    return Estimate(share, max(min(centre - reach, share), 0.0), min(max(centre + reach, share), 1.0))


def proportion_interval(share: float, error: float, patients: int) -> Estimate:
    """Wilson's interval for as many independent rows as would give this standard error."""
    if min(share, 1 - share, error) < NEGLIGIBLE:
        return wilson_interval(share, patients)
    return wilson_interval(share, share * (1 - share) / error**2)


def mean_and_error(predictions: Predictions, values: Floats | Bools) -> tuple[float, float]:
    """The weighted mean of `values`, shape (rows,), and its standard error."""
    mean = predictions.mean(values)
    return mean, predictions.standard_error(predictions.weights * (values - mean))


def proportion(predictions: Predictions, hits: Bools, among: Bools | None = None) -> Estimate:
    """The share of the rows `among`, or of all rows, that are hits."""
    if among is None:
        return proportion_interval(*mean_and_error(predictions, hits), predictions.patients)
    weights = predictions.weights * among / predictions.mean(among)
    share = float(weights @ hits)
    error = predictions.standard_error(weights * (hits - share))
    return proportion_interval(share, error, predictions.take(among).patients)
