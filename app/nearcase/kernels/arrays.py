"""Array types, and the declared shapes that a bundle's arrays are checked against."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# The metadata of a field that a bundle leaves out.
NOT_STORED = {"stored": False}


@dataclass(frozen=True)
class Axes:
    """Names an array's axes. Within one model, axes of one name have one length."""

    names: str
    # The values are positions along this axis.
    within: str | None = None
    positive: bool = False
    may_have_gaps: bool = False


def blocks(rows: int, size: int) -> Iterator[slice]:
    """Slices that cover so many rows, `size` at a time."""
    return (slice(start, start + size) for start in range(0, rows, size))


def evenly_spaced(rows: int, most: int) -> Ints:
    """The positions of at most `most` rows, evenly spaced. Shape (positions,)."""
    count = min(rows, most)
    return np.arange(count) * rows // count
