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

    def outside(self, rows: Floats) -> Bools:
        """Which values lie clearly outside the training range. Clipping hides them from the distance."""
        outside = (rows < self.lowest) | (rows > self.highest)
        if len(self.unseen_feature):
            cases, unseen = np.nonzero(rows[:, self.unseen_feature] == self.unseen_level)
            outside[cases, self.unseen_feature[unseen]] = True
        return outside

    def wholly_outside(self, features: Ints, one_end: Floats, other_end: Floats) -> Bools:
        """Which ranges of these features lie clearly outside the training range, from end to end."""
        low, high = np.minimum(one_end, other_end), np.maximum(one_end, other_end)
        return (high < self.lowest[features]) | (low > self.highest[features])

    def is_odd(self, nearest: Floats, surprise: Floats) -> Bools:
        odd: Bools = (nearest > self.farthest) | (surprise > self.most_surprise).any(axis=1)
        return odd
