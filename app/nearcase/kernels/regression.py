"""A regression on the standardised columns."""

from dataclasses import dataclass
from typing import Annotated

from nearcase.kernels.arrays import Axes, Floats


@dataclass(frozen=True, eq=False)
class Regression:
    slopes: Annotated[Floats, Axes("columns outputs")]

    def link(self, z: Floats) -> Floats:
        return z @ self.slopes
