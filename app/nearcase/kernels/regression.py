"""An additive regression: a straight line for each column, and a smooth curve for those with many values."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from nearcase.kernels.arrays import Axes, Floats, Ints

# A curve is a sum of Gaussian bumps of this width, in standard deviations.
BUMP_WIDTH = 1.2


def bumps(values: Floats, knots: Floats) -> Floats:
    """Adds an axis, with each value's height on the bump at each knot. Curves are flat beyond the knots."""
    inside = np.minimum(np.maximum(values, knots[0]), knots[-1])
    heights: Floats = np.exp(np.square(inside[..., None] - knots) * (-0.5 / BUMP_WIDTH**2))
    return heights


def link_of_scores(scores: Floats) -> Floats:
    """Each class is scored against the rest, as a logit."""
    return scores if scores.shape[1] == 1 else -np.logaddexp(0, -scores)


@dataclass(frozen=True, eq=False)
class Regression:
    intercept: Annotated[Floats, Axes("outputs")]
    slopes: Annotated[Floats, Axes("columns outputs")]
    curved: Annotated[Ints, Axes("curves", within="columns")]
    knots: Annotated[Floats, Axes("knots")]
    heights: Annotated[Floats, Axes("curves knots outputs")]

    def link(self, z: Floats) -> Floats:
        curves = bumps(z.take(self.curved, axis=1), self.knots).reshape(len(z), self.heights[..., 0].size)
        scores = z @ self.slopes + curves @ self.heights.reshape(-1, len(self.intercept)) + self.intercept
        return link_of_scores(scores)
