"""Ridge regression, of any family, whose penalties are chosen by evidence (MacKay 1992)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.newton import Observations

INTERCEPT_VARIANCE = 100.0
ROUNDS = 6


@dataclass(frozen=True, eq=False)
class VariancePrior:
    """Terms of one group share a variance. Its prior mean is `expected`, weighted as `strength` terms."""

    group: Ints
    expected: Floats
    strength: Floats


@dataclass(frozen=True, eq=False)
class Ridge:
    """The first term of a design is its intercept."""

    # With the dispersion that the evidence chose.
    observations: Observations
    # Each weight's under the prior.
    variances: Floats

    @classmethod
    def by_evidence(cls, observations: Observations, prior: VariancePrior) -> Self:
        """The regression with the prior variances, and the dispersion, that the evidence favours."""
        variances = np.append(INTERCEPT_VARIANCE, prior.expected[prior.group])
        weights = cls(observations, variances)._step(np.zeros(len(variances)))[0]
        for _ in range(ROUNDS):
            weights, curvature = cls(observations, variances)._step(weights)
            # The share of each weight that the data settle, rather than the prior.
            settled = 1 - np.linalg.inv(curvature).diagonal() / variances
            squares, counts = (
                np.bincount(prior.group, each[1:], len(prior.expected)) for each in (weights**2, settled)
            )
            by_group = (squares + prior.strength * prior.expected) / (counts + prior.strength)
            variances = np.append(INTERCEPT_VARIANCE, by_group[prior.group])
            observations = observations.with_dispersion_at(weights, len(observations.design) - settled.sum())
        return cls(observations, variances)

    def solve(self, rows: Ints | None = None, start: Floats | None = None) -> Floats:
        """The weights for all the rows or for some, of shape (terms,). `start` only saves steps."""
        observations = self.observations if rows is None else self.observations.take(rows)
        return observations.mode(1 / self.variances, start).weights

    def _step(self, weights: Floats) -> tuple[Floats, Floats]:
        """The weights after one step towards the mode, and the curvature where it began."""
        gradient, curvature = self.observations.gradient_and_curvature(weights, 1 / self.variances)
        return weights + np.linalg.solve(curvature, gradient), curvature
