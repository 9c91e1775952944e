"""A number that is known only to lie on one side of a limit, as a laboratory's `<0.5` or `>60` is.

In a case a bound is its text, in the model's unit, so it is stored and sent as any other value is. In encoded
rows it is a NaN that holds its range in its spare bits, as R's NA is a marked NaN. It goes wherever its row
is sliced or joined, and is never mistaken for a measurement. No file holds these bits.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float64]

COMPARATORS = ("<", "<=", ">=", ">")
_SIGNS = str.maketrans(
    {"＜": "<", "＞": ">", "＝": "="} | dict.fromkeys("≤≦⩽", "<=") | dict.fromkeys("≥≧⩾", ">=")
)
_BOUND = re.compile(r"([<>]=?)\s*(\S.*)")

# A quiet NaN with one more bit set. Under that come the far end's leading bits, and the limit as a float32.
_MARK = np.int64(0x7FFC << 48)
_FAR_BITS = 18


def split_bound(text: str) -> tuple[str, str]:
    """The comparator, which is "" if the text starts with none, and the rest."""
    parts = _BOUND.fullmatch(text.translate(_SIGNS))
    return (parts[1], parts[2]) if parts else ("", text)


@dataclass(frozen=True, slots=True)
class Bound:
    comparator: str
    limit: float

    @classmethod
    def of(cls, text: str) -> Self:
        """The bound that a checked case holds."""
        comparator, limit = split_bound(text)
        return cls(comparator, float(limit))

    def __str__(self) -> str:
        return f"{self.comparator}{self.limit:z.12g}"

    @property
    def is_upper(self) -> bool:
        return self.comparator.startswith("<")

    def admits(self, number: float) -> bool:
        if number == self.limit:
            return self.comparator.endswith("=")
        return (number < self.limit) == self.is_upper


@dataclass(frozen=True, eq=False)
class Bounds:
    """The bounds in encoded rows. Each value lies between its limit and the far end of its possible range."""

    cells: NDArray[np.bool_]
    # One for each of those cells, row by row.
    limits: Rows
    far_ends: Rows

    @classmethod
    def among(cls, rows: Rows) -> Self | None:
        cells = rows.view(np.int64) >= _MARK
        if not np.count_nonzero(cells):
            return None
        bits = rows.view(np.int64)[cells]
        ends = np.array([bits, bits >> 32 << (32 - _FAR_BITS)]).astype(np.uint32).view(np.float32)
        return cls(cells, *ends.astype(np.float64))

    def written_into(self, rows: Rows) -> Rows:
        limits, far = np.array([self.limits, self.far_ends], np.float32).view(np.uint32).astype(np.int64)
        return self.filled(rows, (_MARK | far >> (32 - _FAR_BITS) << 32 | limits).view(np.float64))

    def filled(self, rows: Rows, values: Rows) -> Rows:
        """A copy of the rows, with these values for the bounds."""
        rows = rows.copy()
        rows[self.cells] = values
        return rows


def at_limits(rows: Rows) -> Rows:
    """The rows with each bound at its limit, for counts and summaries: a bound is no missing value."""
    bounds = Bounds.among(rows)
    return rows if bounds is None else bounds.filled(rows, bounds.limits)


def rescaled(rows: Rows, factors: Rows, shifts: Rows) -> Rows:
    """Each column times its factor plus its shift, bounds included."""
    moved, bounds = rows * factors + shifts, Bounds.among(rows)
    if bounds is None:
        return moved
    columns = bounds.cells.nonzero()[1]
    ends = (end * factors[columns] + shifts[columns] for end in (bounds.limits, bounds.far_ends))
    return Bounds(bounds.cells, *ends).written_into(moved)
