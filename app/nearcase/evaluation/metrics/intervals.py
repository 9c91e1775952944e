"""95% intervals in closed form, so that they cost no more than the figure and never vary between runs."""

from dataclasses import dataclass
from math import exp, sqrt

from scipy.special import expit, logit

from nearcase.evaluation.metrics.scored import Scored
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
        return not self.low <= value <= self.high


@dataclass(frozen=True)
class Signal:
    """The figure that says how well a model tells patients apart."""

    name: str
    estimate: Estimate | None
    chance: float
    weak_below: float

    @property
    def beats_chance(self) -> bool:
        return self.estimate is not None and self.estimate.low > self.chance


def symmetric(value: float, error: float) -> Estimate:
    return Estimate(value, value - Z * error, value + Z * error)


def positive(value: float, error: float) -> Estimate:
    """An interval that is symmetric in the logarithm, for a figure that cannot be negative."""
    factor = exp(Z * error / value) if value > 0 else 1.0
    return Estimate(value, value / factor, value * factor)


def within_unit(value: float, error: float, count: int) -> Estimate:
    """An interval symmetric in the logit or, where the rows show no spread, that of a share of `count`."""
    if min(value, 1 - value, error) < NEGLIGIBLE:
        return wilson(value, count)
    reach = Z * error / (value * (1 - value))
    return Estimate(value, float(expit(logit(value) - reach)), float(expit(logit(value) + reach)))


def wilson(share: float, count: float) -> Estimate:
    """Wilson's (1927) interval for a share of `count` independent rows."""
    share = min(max(share, 0.0), 1.0)
    pull = Z**2 / count
    centre = (share + pull / 2) / (1 + pull)
    reach = sqrt(share * (1 - share) * pull + pull**2 / 4) / (1 + pull)
    return Estimate(share, max(min(centre - reach, share), 0.0), min(max(centre + reach, share), 1.0))


def share_with_error(share: float, error: float, patients: int) -> Estimate:
    """Wilson's interval for as many independent rows as would give this standard error."""
    if min(share, 1 - share, error) < NEGLIGIBLE:
        return wilson(share, patients)
    return wilson(share, share * (1 - share) / error**2)


def mean_and_error(scored: Scored, values: Floats | Bools) -> tuple[float, float]:
    mean = scored.mean(values)
    return mean, scored.standard_error(scored.shares * (values - mean))


def share_of(scored: Scored, hits: Bools, among: Bools | None = None) -> Estimate:
    """The share of the rows `among`, or of all rows, that are hits."""
    if among is None:
        return share_with_error(*mean_and_error(scored, hits), scored.patients)
    shares = scored.shares * among / scored.mean(among)
    share = float(shares @ hits)
    error = scored.standard_error(shares * (hits - share))
    return share_with_error(share, error, scored.take(among).patients)
