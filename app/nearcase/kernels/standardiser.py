"""From a case's encoded features to the standardised columns that every member reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np

from nearcase.kernels.arrays import Axes, Bools, Floats, Ints

# Levels that stand for no category. The column is the value itself; or says that the value is absent. In
# bundles of format 1, -2 is a flag of absence that is itself estimated wherever its feature is.
VALUE = -1
ABSENT = -3
SOFT_LIMIT = 3.0
# Far beyond any patient, and within the single precision that forests read.
HARD_LIMIT = 1e30


def yeo_johnson(values: Floats, power: Floats) -> Floats:
    """Yeo and Johnson's (2000) transform, shaped as the values. A power is never exactly 0 or 2."""
    exponent = np.where(values < 0, 2 - power, power)
    bent: Floats = np.copysign(np.expm1(exponent * np.log1p(np.abs(values))) / exponent, values)
    return bent


@dataclass(frozen=True, eq=False)
class PowerTransform:
    """Makes skewed columns symmetric, and draws in their outliers."""

    columns: Annotated[Ints, Axes("bent", within="columns")]
    centre: Annotated[Floats, Axes("bent")]
    spread: Annotated[Floats, Axes("bent", positive=True)]
    power: Annotated[Floats, Axes("bent")]
    bent_centre: Annotated[Floats, Axes("bent")]
    bent_spread: Annotated[Floats, Axes("bent", positive=True)]

    def apply(self, values: Floats) -> None:
        standard = (values.take(self.columns, axis=1) - self.centre) / self.spread
        bent = (yeo_johnson(standard, self.power) - self.bent_centre) / self.bent_spread
        values[:, self.columns] = SOFT_LIMIT * np.tanh(bent / SOFT_LIMIT)


class Ranges(NamedTuple):
    """The standardised cells that are known only to lie between `low` and `high`."""

    cells: Bools
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Standardiser:
    # The feature that each column comes from.
    source: Annotated[Ints, Axes("columns", within="features")]
    # The category that the column stands for, or VALUE, or ABSENT.
    level: Annotated[Ints, Axes("columns")]
    bend: PowerTransform | None
    centre: Annotated[Floats, Axes("columns")]
    spread: Annotated[Floats, Axes("columns", positive=True)]
    # What the standardised column holds where its feature is missing.
    fill: Annotated[Floats, Axes("columns")]

    def transform(self, rows: Floats) -> Floats:
        """The standardised columns with their gaps filled in, of shape (rows, columns)."""
        return self.read(rows)[0]

    def read(self, rows: Floats) -> tuple[Floats, Bools]:
        """The standardised columns, and which cells are only filled in. Both of shape (rows, columns)."""
        values = rows.take(self.source, axis=1)
        gaps = np.isnan(values)
        z = np.where(self._is_value, values, values == self.level)
        if self.bend is not None:
            self.bend.apply(z)
        z -= self.centre
        z /= self.spread
        z = np.where(gaps, self.fill, np.minimum(np.maximum(z, -HARD_LIMIT), HARD_LIMIT))
        return z, gaps & self._may_be_unknown

    def ranges(self, rows: Floats, far_ends: Floats) -> Ranges:
        """The standardised range of each bound. Each array has the shape (rows, columns)."""
        near, far = self.transform(rows), self.transform(far_ends)
        cells = ~np.isnan(far_ends[:, self.source]) & self._is_value
        return Ranges(cells, np.minimum(near, far), np.maximum(near, far))

    @cached_property
    def _is_value(self) -> Bools:
        return np.equal(self.level, VALUE)

    @cached_property
    def _may_be_unknown(self) -> Bools:
        return np.not_equal(self.level, ABSENT)
