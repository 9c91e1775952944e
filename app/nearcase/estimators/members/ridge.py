"""Ridge regression, of any family, whose penalties are chosen by evidence (MacKay 1992)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.newton import Observations

INTERCEPT_VARIANCE = 100.0
ROUNDS = 6


@dataclass(frozen=True, eq=False)
class Beliefs:
    """Terms of one group share a variance. It starts at `expected`, a belief worth `strength` terms."""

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
    def by_evidence(cls, observations: Observations, beliefs: Beliefs) -> Self:
        variances = np.append(INTERCEPT_VARIANCE, beliefs.expected[beliefs.group])
        weights = cls(observations, variances)._step(np.zeros(len(variances)))[0]
        for _ in range(ROUNDS):
            weights, curvature = cls(observations, variances)._step(weights)
            # The share of each weight that the data settle, rather than the prior.
            settled = 1 - np.linalg.inv(curvature).diagonal() / variances
            squares, counts = (
                np.bincount(beliefs.group, each[1:], len(beliefs.expected)) for each in (weights**2, settled)
            )
            by_group = (squares + beliefs.strength * beliefs.expected) / (counts + beliefs.strength)
            variances = np.append(INTERCEPT_VARIANCE, by_group[beliefs.group])
            observations = observations.with_dispersion_at(weights, len(observations.design) - settled.sum())
        return cls(observations, variances)

    def solve(self, rows: Ints | None = None, start: Floats | None = None) -> Floats:
        """The weights for all the rows, or for some. `start` only saves steps."""
        observations = self.observations if rows is None else self.observations.take(rows)
        return observations.mode(1 / self.variances, start).weights

    def _step(self, weights: Floats) -> tuple[Floats, Floats]:
        """The weights after one step towards the mode, and the curvature where it began."""
        gradient, curvature = self.observations.gradient_and_curvature(weights, 1 / self.variances)
        return weights + np.linalg.solve(curvature, gradient), curvature
