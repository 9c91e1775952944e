"""An additive regression: a straight line for each column, and a smooth curve for those with many values."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from nearcase.kernels.arrays import Axes, Floats, Ints, blocks

# A curve is a sum of Gaussian basis functions of this width, in standard deviations.
BASIS_WIDTH = 1.2
ROWS_IN_A_BLOCK = 256


def radial_basis(values: Floats, knots: Floats) -> Floats:
    """Each knot's basis function at each value, on a new last axis. It is flat beyond the knots."""
    inside = np.minimum(np.maximum(values, knots[0]), knots[-1])
    heights: Floats = np.exp(np.square(inside[..., None] - knots) * (-0.5 / BASIS_WIDTH**2))
    return heights


@dataclass(frozen=True, eq=False)
class Regression:
    intercept: Annotated[Floats, Axes("outputs")]
    slopes: Annotated[Floats, Axes("columns outputs")]
    curved: Annotated[Ints, Axes("curves", within="columns")]
    knots: Annotated[Floats, Axes("knots")]
    heights: Annotated[Floats, Axes("curves knots outputs")]

    def scores(self, z: Floats) -> Floats:
        """The regression's value for each row, of shape (rows, outputs)."""
        if len(z) > ROWS_IN_A_BLOCK:
            return np.concatenate([self.scores(z[block]) for block in blocks(len(z), ROWS_IN_A_BLOCK)])
        heights = self.heights.reshape(-1, len(self.intercept))
        curves = radial_basis(z.take(self.curved, axis=1), self.knots).reshape(len(z), len(heights))
        return z @ self.slopes + self.intercept + curves @ heights
