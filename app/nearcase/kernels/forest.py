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
        """Each row's mean targets over the trees, of shape (rows, targets)."""
        if len(z) > ROWS_IN_A_BLOCK:
            return np.concatenate([self.means(z[block]) for block in blocks(len(z), ROWS_IN_A_BLOCK)])
        totals: Floats = np.add.reduce(self.values.take(self.leaves(z), axis=1), axis=2).T
        return totals / len(self.roots)

    def leaves(self, z: Floats) -> Ints:
        """The leaf that each row reaches in each tree. Shape (rows, trees)."""
        # scikit-learn grows its trees on float32, so only the same rounding takes the same turns.
        cells = z.astype(np.float32).astype(np.float64).ravel()
        nodes, starts = self.roots, None
        if len(z) != 1:
            nodes, starts = np.tile(nodes, len(z)), np.arange(0, z.size, z.shape[1]).repeat(len(nodes))
        # Positions are checked when a bundle is loaded. Of numpy's modes, "wrap" checks them fastest.
        for _ in range(self.depth):
            asked = self.column.take(nodes, None, None, "wrap")
            if starts is not None:
                asked += starts
            above = cells.take(asked, None, None, "wrap") > self.threshold.take(nodes, None, None, "wrap")
            nodes = self.left.take(nodes, None, None, "wrap")
            nodes += above
        return nodes.reshape(len(z), len(self.roots))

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
