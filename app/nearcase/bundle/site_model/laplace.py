"""Bayesian logistic regression by Laplace's approximation (Rasmussen and Williams 2006, section 3.4)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from nearcase.kernels.arrays import Floats, Ints

_MOST_STEPS = 50
# A Newton step that gains less than this much log probability is the last: the next would gain far less.
_TOLERANCE = 0.1


@dataclass(frozen=True, eq=False)
class Prior:
    """Independent normal weights around 0 for the design's first columns. Any others stay at 0."""

    probability: float
    spreads: Floats


@dataclass(frozen=True, eq=False)
class Observations:
    """Outcomes of 0 or 1 whose logit is `offsets + design @ weights`."""

    design: Floats
    offsets: Floats
    outcomes: Floats
    # How much of an independent observation each row is.
    worth: Floats

    def take(self, rows: Ints) -> Self:
        return type(self)(self.design[rows], self.offsets[rows], self.outcomes[rows], self.worth[rows])

    def scaled(self, spreads: Floats) -> Self:
        """With columns whose weights are standard normal."""
        return type(self)(self.design[:, : len(spreads)] * spreads, self.offsets, self.outcomes, self.worth)

    def logits(self, weights: Floats) -> Floats:
        """For one vector of weights, or a row of logits for each of several."""
        return weights @ self.design.T + self.offsets

    def log_likelihood(self, logits: Floats) -> Floats:
        total: Floats = (logits * self.outcomes - np.logaddexp(0, logits)) @ self.worth
        return total

    def derivatives(self, logits: Floats) -> tuple[Floats, Floats]:
        """The slope of each row's log likelihood in its logit, and how sharply it bends."""
        fitted = expit(logits)
        return self.worth * (self.outcomes - fitted), self.worth * fitted * (1 - fitted)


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
            free = len(prior.spreads)
            start = modes[position - 1, :free] / prior.spreads
            mode, log_evidence[position] = _climb(observations.scaled(prior.spreads), start)
            modes[position, :free] = mode * prior.spreads
        return cls(observations, priors, modes, log_evidence + np.log([each.probability for each in priors]))

    @property
    def weights(self) -> Floats:
        """The modes, averaged by evidence."""
        return _average(self.modes, self.log_evidence)

    def weights_without(self, rows: Ints) -> Floats:
        """Nearly the weights of a fit that never saw these rows: one Newton step back from each mode."""
        own = self.observations.take(rows)
        logits = own.logits(self.modes)
        residuals, bends = (each[:, :, None] for each in own.derivatives(logits))
        pulls = self._covariances @ own.design.T
        variances = own.design @ pulls
        remaining = np.eye(len(rows)) - bends * variances
        shares = np.linalg.solve(remaining, residuals)
        gain = (residuals * (variances @ shares)).sum(axis=(1, 2)) / 2
        widening = -np.linalg.slogdet(remaining).logabsdet / 2
        log_evidence = self.log_evidence - own.log_likelihood(logits) + gain + widening
        return _average(self.modes - (pulls @ shares)[:, :, 0], log_evidence)

    @cached_property
    def _covariances(self) -> Floats:
        covariances = np.zeros((*self.modes.shape, self.modes.shape[1]))
        for prior, mode, covariance in zip(self.priors, self.modes, covariances, strict=True):
            _, bends = self.observations.derivatives(self.observations.logits(mode))
            curvature = _curvature(self.observations.scaled(prior.spreads).design, bends)
            free = len(prior.spreads)
            covariance[:free, :free] = np.linalg.inv(curvature) * np.outer(prior.spreads, prior.spreads)
        return covariances


def _average(modes: Floats, log_evidence: Floats) -> Floats:
    average: Floats = softmax(log_evidence) @ modes
    return average


def _curvature(design: Floats, bends: Floats) -> Floats:
    """Of the negative log posterior, under a standard normal prior."""
    weighted = design * np.sqrt(bends)[:, None]
    curvature: Floats = weighted.T @ weighted
    curvature.flat[:: len(curvature) + 1] += 1
    return curvature


def _climb(observations: Observations, start: Floats) -> tuple[Floats, float]:
    """The mode and the log evidence, under a standard normal prior."""

    def log_posterior(weights: Floats) -> float:
        return float(observations.log_likelihood(observations.logits(weights)) - weights @ weights / 2)

    weights, height = start, log_posterior(start)
    for _ in range(_MOST_STEPS):
        residuals, bends = observations.derivatives(observations.logits(weights))
        gradient = residuals @ observations.design - weights
        curvature = _curvature(observations.design, bends)
        step = np.linalg.solve(curvature, gradient)
        if (gain := float(gradient @ step) / 2) < _TOLERANCE:
            weights, height = weights + step, height + gain
            break
        # Where the model is sure and wrong there is no curvature, and a full step overshoots.
        while (reached := log_posterior(weights + step)) < height:
            step /= 2
        weights, height = weights + step, reached
    return weights, height - float(np.log(np.linalg.cholesky(curvature).diagonal()).sum())
