"""A forest as flat arrays, walked for all trees at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from nearcase.kernels.arrays import Axes, Floats, Ints, blocks

MOST_DEPTH = 32
# No value exceeds a leaf's threshold, so a walk that reaches a leaf stays there.
LEAF_THRESHOLD = float(np.finfo(np.float64).max)
ROWS_IN_A_BLOCK = 64


@dataclass(frozen=True, eq=False)
class Forest:
    roots: Annotated[Ints, Axes("trees", within="nodes")]
    column: Annotated[Ints, Axes("nodes", within="columns")]
    threshold: Annotated[Floats, Axes("nodes")]
    # The child for values up to the threshold; the other child follows it. A leaf points at itself.
    left: Annotated[Ints, Axes("nodes", within="nodes")]
    values: Annotated[Floats, Axes("targets nodes")]

    def means(self, z: Floats) -> Floats:
        means = np.empty((len(z), len(self.values)))
        for block in blocks(len(z), ROWS_IN_A_BLOCK):
            means[block] = self.values.take(self.leaves(z[block]), axis=1).sum(axis=2).T
        return means / len(self.roots)

    def leaves(self, z: Floats) -> Ints:
        """The leaf that each row reaches in each tree."""
        # scikit-learn grows its trees on float32, so only the same rounding takes the same turns.
        cells = z.astype(np.float32).astype(np.float64).ravel()
        starts = np.arange(0, z.size, z.shape[1]).repeat(len(self.roots))
        nodes = self.roots[None].repeat(len(z), axis=0).ravel()
        # Positions are checked when a bundle is loaded. Of numpy's modes, this one checks them fastest.
        for _ in range(self.depth):
            asked = self.column.take(nodes, mode="wrap")
            asked += starts
            above = cells.take(asked, mode="wrap") > self.threshold.take(nodes, mode="wrap")
            nodes = self.left.take(nodes, mode="wrap")
            nodes += above
        return nodes.reshape(len(z), -1)

    @cached_property
    def depth(self) -> int:
        """The longest walk. Raises ValueError unless the arrays are trees of at most MOST_DEPTH."""
        is_leaf = self.left == np.arange(len(self.left))
        if (self.threshold[is_leaf] != LEAF_THRESHOLD).any():
            raise ValueError("the forest is not made of trees")
        level = self.roots
        for depth in range(MOST_DEPTH + 1):
            children = self.left[level[~is_leaf[level]]]
            if len(children) == 0:
                return depth
            level = np.unique(np.concatenate([children, children + 1]))
            if level[-1] >= len(self.left):
                break
        raise ValueError("the forest is not made of trees")
