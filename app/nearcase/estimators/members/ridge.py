"""Ridge regression, logistic or linear, whose penalties are chosen by evidence (MacKay 1992)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from nearcase.kernels.arrays import Floats, Ints

INTERCEPT_VARIANCE = 100.0
ROUNDS = 6
MOST_STEPS = 20
SMALL_STEP = 1e-4
LEAST_NOISE = 1e-6


@dataclass(frozen=True, eq=False)
class Prior:
    """Terms of one family share a variance. It starts at `expected`, a belief worth `strength` terms."""

    family: Ints
    expected: Floats
    strength: Floats


@dataclass(frozen=True, eq=False)
class Ridge:
    """The first term of a design is its intercept."""

    variances: Floats
    # The residual variance of a standardised number. A logistic regression has none.
    noise: float | None

    @classmethod
    def by_evidence(cls, design: Floats, target: Floats, prior: Prior, is_number: bool) -> Self:
        ridge = cls(np.append(INTERCEPT_VARIANCE, prior.expected[prior.family]), 0.5 if is_number else None)
        weights = ridge._step(design, target, np.zeros(design.shape[1]))[0]
        for _ in range(ROUNDS):
            weights, curvature = ridge._step(design, target, weights)
            # The share of each weight that the data settle, rather than the prior.
            settled = 1 - np.linalg.inv(curvature).diagonal() / ridge.variances
            squares, counts = (
                np.bincount(prior.family, each[1:], len(prior.expected)) for each in (weights**2, settled)
            )
            variances = (squares + prior.strength * prior.expected) / (counts + prior.strength)
            ridge = replace(ridge, variances=np.append(INTERCEPT_VARIANCE, variances[prior.family]))
            if is_number:
                errors = target - design @ weights
                noise = float(errors @ errors / max(len(target) - settled.sum(), 1))
                ridge = replace(ridge, noise=max(noise, LEAST_NOISE))
        return ridge

    def solve(self, design: Floats, target: Floats) -> Floats:
        weights = np.zeros(design.shape[1])
        for _ in range(MOST_STEPS):
            before, weights = weights, self._step(design, target, weights)[0]
            if self.noise is not None or np.abs(weights - before).max() < SMALL_STEP:
                break
        return weights

    def _step(self, design: Floats, target: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """One step of Newton's method, and the curvature where it began."""
        if self.noise is None:
            risks = expit(design @ weights)
            pulls, weighted = target - risks, design * np.sqrt(risks * (1 - risks))[:, None]
        else:
            pulls, weighted = (target - design @ weights) / self.noise, design / np.sqrt(self.noise)
        curvature = weighted.T @ weighted + np.diag(1 / self.variances)
        return weights + cho_solve(
            cho_factor(curvature), pulls @ design - weights / self.variances
        ), curvature
