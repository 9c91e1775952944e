"""Cases as the arrays that models read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nearcase.domain.cases.bounds import Bound
from nearcase.domain.cases.case import Value
from nearcase.domain.cases.values import possible_range
from nearcase.domain.spec import Feature, Spec
from nearcase.domain.spec.units import extremes_of

Floats = NDArray[np.float64]
Positions = NDArray[np.integer[Any]]

# A float32's sign, its exponent and nine bits of its fraction.
_FAR_END_BITS = np.uint32(0xFFFFC000)


@dataclass(frozen=True, eq=False)
class EncodedCases:
    """Whatever counts or summarises cases reads `rows`. A model takes the whole, and so sees the bounds."""

    # Shape (cases, features). A category is its position in the spec, a bound its limit, and a gap NaN.
    rows: Floats
    # The same shape: for a bound, the other end of the range that it leaves, and elsewhere NaN.
    # None where no value is a bound.
    far_ends: Floats | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.far_ends is not None:
            if self.far_ends.shape != self.rows.shape:
                raise ValueError("The far ends of bounds must have the shape of the rows.")
            if np.isnan(self.far_ends).all():
                object.__setattr__(self, "far_ends", None)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_bound(self) -> NDArray[np.bool_]:
        """Which values are bounds, of shape (cases, features)."""
        return ~np.isnan(self._all_far_ends)

    def take(self, positions: Positions) -> "EncodedCases":
        """The cases at these positions."""
        return EncodedCases(self.rows[positions], far_ends=self._far_ends_at(positions))

    def select(self, features: Positions) -> "EncodedCases":
        """The cases with only the features at these positions."""
        return EncodedCases(self.rows.take(features, axis=1), far_ends=self._far_ends_at(np.s_[:, features]))

    def with_values(
        self, cases: Positions, features: Positions | list[int] | int, values: ArrayLike
    ) -> "EncodedCases":
        """A copy with measured values in the cells `[cases, features]`, whatever those held."""
        rows, far_ends = self.rows.copy(), self._all_far_ends.copy()
        rows[cases, features], far_ends[cases, features] = values, nan
        return EncodedCases(rows, far_ends=far_ends)

    def rescale(self, factors: Floats, shifts: Floats) -> "EncodedCases":
        """The cases with each feature times its factor plus its shift. Both have the shape (features,)."""
        rows = self.rows * factors + shifts
        if self.far_ends is None:
            return EncodedCases(rows)
        return _with_rounded_bounds(rows, self.far_ends * factors + shifts)

    @property
    def _all_far_ends(self) -> Floats:
        return np.full(self.rows.shape, nan) if self.far_ends is None else self.far_ends

    def _far_ends_at(self, index: Any) -> Floats | None:
        return None if self.far_ends is None else self.far_ends[index]


def encode(spec: Spec, cases: Sequence[Mapping[str, Value]]) -> EncodedCases:
    """Checked features, encoded in their order."""
    columns = spec.category_positions
    rows = [
        [
            positions.get(case.get(name), nan) if positions else case.get(name, nan)
            for name, positions in columns
        ]
        for case in cases
    ]
    try:
        return EncodedCases(np.array(rows, dtype=np.float64).reshape(len(cases), len(columns)))
    except ValueError:
        # Only a bound is still text, so cases without any pay nothing for the search.
        return _encode_bounds(spec, rows)


def _encode_bounds(spec: Spec, rows: list[list[Value]]) -> EncodedCases:
    far_ends = np.full((len(rows), len(spec.features)), nan)
    for position, row in enumerate(rows):
        for column, value in enumerate(row):
            if isinstance(value, str):
                bound = Bound.of(value)
                row[column], far_ends[position, column] = bound.limit, _far_end(bound, spec.features[column])
    return _with_rounded_bounds(np.array(rows, dtype=np.float64), far_ends)


def _far_end(bound: Bound, feature: Feature) -> float:
    """The end of the feature's range or, for a limit that only the sickest pass, its extreme."""
    low, high = possible_range(feature)
    if bound.is_upper:
        return low if bound.limit > low else min(low, extremes_of(feature)[0])
    return high if bound.limit < high else max(high, extremes_of(feature)[1])


def _with_rounded_bounds(rows: Floats, far_ends: Floats) -> EncodedCases:
    # Stored scores were made with bounds of this precision. Any other would move their last decimals.
    is_bound = ~np.isnan(far_ends)
    rows[is_bound] = rows[is_bound].astype(np.float32)
    far_ends[is_bound] = (far_ends[is_bound].astype(np.float32).view(np.uint32) & _FAR_END_BITS).view(
        np.float32
    )
    return EncodedCases(rows, far_ends=far_ends)
