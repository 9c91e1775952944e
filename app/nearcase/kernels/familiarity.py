"""Whether a case is like the rows that a model has seen."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from nearcase.kernels.arrays import Axes, Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Familiarity:
    # The training range of each feature, with a margin.
    lowest: Annotated[Floats, Axes("features")]
    highest: Annotated[Floats, Axes("features")]
    # Categories that the spec allows and no training row had.
    unseen_feature: Annotated[Ints, Axes("unseen", within="features")]
    unseen_level: Annotated[Ints, Axes("unseen")]
    # The squared distance to the nearest remembered row that few held-out patients exceed.
    farthest: float
    # The same for each column's surprise, given the other columns.
    most_surprise: Annotated[Floats, Axes("columns")]

    def outside(self, rows: Floats, far_ends: Floats | None) -> Bools:
        """Which values lie clearly outside the training range, of shape (rows, features).

        Clipping hides them from the distance. A bound is outside only from its limit to its far end.
        """
        low, high = (rows, rows) if far_ends is None else (np.fmin(rows, far_ends), np.fmax(rows, far_ends))
        outside = (high < self.lowest) | (low > self.highest)
        if len(self.unseen_feature):
            cases, unseen = np.nonzero(rows[:, self.unseen_feature] == self.unseen_level)
            outside[cases, self.unseen_feature[unseen]] = True
        return outside

    def is_outlier(self, nearest: Floats, surprise: Floats) -> Bools:
        """Which rows lie far from every remembered one, or have a surprising column. Shape (rows,)."""
        odd: Bools = (nearest > self.farthest) | (surprise > self.most_surprise).any(axis=1)
        return odd
