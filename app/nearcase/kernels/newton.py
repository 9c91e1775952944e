"""Generalised linear models under a normal prior, fitted by Newton's method."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from nearcase.kernels.arrays import Floats, Ints

MOST_STEPS = 100
LEAST_VARIANCE = 1e-6
# Keeps a step that overshoots finite, so that it can be halved.
LARGEST_LOG_COUNT = 100.0


class Family(Protocol):
    """How an outcome is distributed, given its link. Arrays have an entry for each row."""

    @property
    def dispersion(self) -> float: ...

    def log_likelihoods(self, link: Floats, outcomes: Floats) -> Floats:
        """Each row's log likelihood, up to a constant."""

    def derivatives(self, link: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
        """The slope of each log likelihood in its link, and its curvature."""

    def refitted(self, variance: float) -> Self:
        """The family with the dispersion that this residual variance shows, if it has one to learn."""


@dataclass(frozen=True)
class Bernoulli:
    """An outcome of 0 or 1, whose link is the logit."""

    dispersion: float = 1.0

    def log_likelihoods(self, link: Floats, outcomes: Floats) -> Floats:
        return link * outcomes - np.logaddexp(0, link)

    def derivatives(self, link: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
        fitted = 0.5 + 0.5 * np.tanh(link / 2)
        return outcomes - fitted, fitted * (1 - fitted)

    def refitted(self, variance: float) -> Self:
        return self


@dataclass(frozen=True)
class Poisson:
    """A count of events, whose link is the logarithm of the number expected."""

    dispersion: float = 1.0

    def log_likelihoods(self, link: Floats, outcomes: Floats) -> Floats:
        return link * outcomes - np.exp(np.minimum(link, LARGEST_LOG_COUNT))

    def derivatives(self, link: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
        expected = np.exp(np.minimum(link, LARGEST_LOG_COUNT))
        return outcomes - expected, expected

    def refitted(self, variance: float) -> Self:
        return self


@dataclass(frozen=True)
class Normal:
    """A number, whose link is its mean and whose dispersion is the variance around that."""

    dispersion: float

    def log_likelihoods(self, link: Floats, outcomes: Floats) -> Floats:
        return np.square(outcomes - link) / (-2 * self.dispersion)

    def derivatives(self, link: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
        return (outcomes - link) / self.dispersion, np.full(link.shape, 1 / self.dispersion)

    def refitted(self, variance: float) -> Self:
        return type(self)(max(variance, LEAST_VARIANCE))


@dataclass(frozen=True, eq=False)
class Mode:
    weights: Floats
    # The log posterior there, up to a constant, and the curvature of its negative.
    height: float
    curvature: Floats


@dataclass(frozen=True, eq=False)
class Observations:
    """Outcomes whose link is `offsets + design @ weights`. A `precision` is that of each weight's prior."""

    family: Family
    design: Floats
    outcomes: Floats
    offsets: Floats
    # Each row's weight: how much of an independent observation it is.
    row_weights: Floats

    @classmethod
    def of(cls, family: Family, design: Floats, outcomes: Floats) -> Self:
        """Observations with no offsets and equal weights."""
        return cls(family, design, outcomes, np.zeros(len(design)), np.ones(len(design)))

    def take(self, rows: Ints) -> Self:
        """The observations at these positions."""
        parts = self.design[rows], self.outcomes[rows], self.offsets[rows], self.row_weights[rows]
        return type(self)(self.family, *parts)

    def link(self, weights: Floats) -> Floats:
        """The link: of shape (rows,) for one vector of weights, or (vectors, rows) for several."""
        return weights @ self.design.T + self.offsets

    def log_likelihood(self, link: Floats) -> Floats:
        """The weighted sum over the rows, for each vector of links."""
        return self.family.log_likelihoods(link, self.outcomes) @ self.row_weights

    def derivatives(self, link: Floats) -> tuple[Floats, Floats]:
        """The weighted slope and curvature of each row's log likelihood, both shaped as the link."""
        slopes, curvatures = self.family.derivatives(link, self.outcomes)
        return self.row_weights * slopes, self.row_weights * curvatures

    def with_dispersion_at(self, weights: Floats, free_rows: float) -> Self:
        """The observations, with the dispersion that the residuals at these weights show."""
        variance = self.row_weights @ np.square(self.outcomes - self.link(weights)) / max(free_rows, 1)
        return replace(self, family=self.family.refitted(float(variance)))

    def gradient_and_curvature(self, weights: Floats, precision: Floats | float) -> tuple[Floats, Floats]:
        """The log posterior's gradient, of shape (weights,), and its negative Hessian."""
        slopes, curvatures = self.derivatives(self.link(weights))
        weighted = self.design * np.sqrt(curvatures)[:, None]
        curvature = weighted.T @ weighted
        curvature.flat[:: len(curvature) + 1] += precision
        return slopes @ self.design - precision * weights, curvature

    def mode(self, precision: Floats | float, start: Floats | None = None, tolerance: float = 1e-9) -> Mode:
        """The most probable weights. A step that gains less log probability than `tolerance` is the last."""

        def log_posterior(weights: Floats) -> float:
            return float(self.log_likelihood(self.link(weights)) - (precision * weights) @ weights / 2)

        weights = np.zeros(self.design.shape[1]) if start is None else start
        height = log_posterior(weights)
        for _ in range(MOST_STEPS):
            gradient, curvature = self.gradient_and_curvature(weights, precision)
            step = np.linalg.solve(curvature, gradient)
            if (gain := float(gradient @ step) / 2) < tolerance:
                return Mode(weights + step, height + gain, curvature)
            # Where the model is sure and wrong there is no curvature, and a full step overshoots.
            while (reached := log_posterior(weights + step)) < height:
                step /= 2
            weights, height = weights + step, reached
        return Mode(weights, height, curvature)
