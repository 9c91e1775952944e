"""The members of a model, and the weights that add them up. Every recipe is one of these."""

from dataclasses import dataclass
from typing import Annotated

from nearcase.kernels.arrays import Axes, Floats
from nearcase.kernels.forest import Forest
from nearcase.kernels.grnn import Memory
from nearcase.kernels.links import link_of
from nearcase.kernels.regression import Regression


@dataclass(frozen=True, eq=False)
class Ensemble:
    intercept: Annotated[Floats, Axes("outputs")]
    memory: Memory
    memory_weight: float
    forest: Forest | None = None
    forest_weight: float = 0.0
    regression: Regression | None = None
    regression_weight: float = 0.0

    def link(self, z: Floats, recalled: Floats) -> Floats:
        """The calibrated link, given the memory's means for the same rows."""
        link = self.memory_weight * link_of(recalled) + self.intercept
        if self.forest is not None:
            link += self.forest_weight * link_of(self.forest.means(z))
        if self.regression is not None:
            link += self.regression_weight * self.regression.link(z)
        return link
