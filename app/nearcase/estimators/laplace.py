"""Bayesian logistic regression by Laplace's approximation (Rasmussen and Williams 2006, section 3.4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from nearcase.kernels.arrays import Floats, Ints

_MOST_STEPS = 50
# Newton's method stops once a step would gain less than this much log probability.
_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent normal weights around 0. A weight whose spread is 0 stays at 0."""

    probability: float
    spreads: Floats


@dataclass(frozen=True, eq=False)
class Observations:
    """Outcomes of 0 or 1 whose logit is `offsets + design @ weights`."""

    design: Floats
    offsets: Floats
    outcomes: Floats

    def take(self, rows: Ints) -> Self:
        return type(self)(self.design[rows], self.offsets[rows], self.outcomes[rows])

    def logits(self, weights: Floats) -> Floats:
        """For one vector of weights, or a row of logits for each of several."""
        return weights @ self.design.T + self.offsets

    def log_likelihood(self, logits: Floats) -> Floats:
        total: Floats = logits @ self.outcomes - np.logaddexp(0, logits).sum(axis=-1)
        return total


@dataclass(frozen=True, eq=False)
class Posterior:
    """The most probable weights under each of several priors, and how well each explains the outcomes."""

    observations: Observations
    priors: Sequence[Prior]
    modes: Floats
    log_evidence: Floats

    @classmethod
    def fit(cls, observations: Observations, priors: Sequence[Prior]) -> Self:
        """Quickest where each prior is like the one before it, whose answer it starts from."""
        modes, log_evidence = np.zeros((len(priors), observations.design.shape[1])), np.empty(len(priors))
        for position, prior in enumerate(priors):
            free = prior.spreads > 0
            spreads = prior.spreads[free]
            scaled = Observations(
                observations.design[:, free] * spreads, observations.offsets, observations.outcomes
            )
            mode, log_evidence[position] = _climb(scaled, start=modes[position - 1, free] / spreads)
            modes[position, free] = mode * spreads
        return cls(observations, priors, modes, log_evidence + np.log([each.probability for each in priors]))

    @property
    def weights(self) -> Floats:
        """The modes, averaged by evidence."""
        return _average(self.modes, self.log_evidence)

    def weights_without(self, rows: Ints) -> Floats:
        """Nearly the weights of a fit that never saw these rows: one Newton step back from each mode."""
        own = self.observations.take(rows)
        logits = own.logits(self.modes)
        fitted = expit(logits)
        residuals = (own.outcomes - fitted)[:, :, None]
        pulls = self._covariances @ own.design.T
        variances = own.design @ pulls
        remaining = np.eye(len(rows)) - (fitted * (1 - fitted))[:, :, None] * variances
        shares = np.linalg.solve(remaining, residuals)
        gain = (residuals * (variances @ shares)).sum(axis=(1, 2)) / 2
        widening = -np.linalg.slogdet(remaining).logabsdet / 2
        log_evidence = self.log_evidence - own.log_likelihood(logits) + gain + widening
        return _average(self.modes - (pulls @ shares)[:, :, 0], log_evidence)

    @cached_property
    def _covariances(self) -> Floats:
        covariances = []
        for prior, mode in zip(self.priors, self.modes, strict=True):
            fitted = expit(self.observations.logits(mode))
            curvature = _curvature(self.observations.design * prior.spreads, fitted)
            covariances.append(np.linalg.inv(curvature) * np.outer(prior.spreads, prior.spreads))
        return np.array(covariances)


def _average(modes: Floats, log_evidence: Floats) -> Floats:
    average: Floats = softmax(log_evidence) @ modes
    return average


def _curvature(design: Floats, fitted: Floats) -> Floats:
    """Of the negative log posterior, under a standard normal prior."""
    weighted = design * np.sqrt(fitted * (1 - fitted))[:, None]
    curvature: Floats = weighted.T @ weighted
    curvature.flat[:: len(curvature) + 1] += 1
    return curvature


def _climb(observations: Observations, start: Floats) -> tuple[Floats, float]:
    """The mode and the log evidence, under a standard normal prior."""

    def log_posterior(weights: Floats) -> float:
        return float(observations.log_likelihood(observations.logits(weights)) - weights @ weights / 2)

    weights, height = start, log_posterior(start)
    for _ in range(_MOST_STEPS):
        fitted = expit(observations.logits(weights))
        gradient = (observations.outcomes - fitted) @ observations.design - weights
        curvature = _curvature(observations.design, fitted)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 2 * _TOLERANCE:
            weights = weights + step
            break
        # Where the model is sure and wrong there is no curvature, and a full step overshoots.
        while (reached := log_posterior(weights + step)) < height:
            step /= 2
        weights, height = weights + step, reached
    return weights, log_posterior(weights) - float(np.linalg.slogdet(curvature).logabsdet) / 2
