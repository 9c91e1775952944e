"""Class-attribute contingency coefficient discretisation (Tsai, Lee and Yang 2008)."""

from bisect import bisect
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from nearcase.kernels.arrays import Floats

# Gains that differ by less than this are ties, whatever rounding says.
TIE = 1e-12


def cacc_cuts(values: Floats, labels: NDArray[Any]) -> list[tuple[float, float]]:
    """The cuts in the order in which they were chosen, each with the coefficient that it reached."""
    distinct, position = np.unique(values, return_inverse=True)
    classes, label = np.unique(labels, return_inverse=True)
    # Row i counts each class among the first i distinct values. A cut at i falls between values i - 1 and i.
    below = np.zeros((len(distinct) + 1, len(classes)))
    np.add.at(below, (position + 1, label), 1)
    below = below.cumsum(axis=0)
    edges, gains = [0, len(distinct)], np.full(len(distinct) + 1, -np.inf)
    gains[1:-1] = _gains(below, 0, len(distinct))
    cuts: list[tuple[float, float]] = []
    phi_squared = reached = 0.0
    while len(edges) <= len(distinct):
        best = int(np.argmax(gains >= gains.max() - TIE))
        phi_squared += max(gains[best], 0.0)
        # The paper prints ln(intervals), but its worked example and its programs use ln(intervals + 1).
        scaled = phi_squared / np.log(len(edges) + 1)
        coefficient = float(np.sqrt(scaled / (scaled + 1)))
        if coefficient <= reached + TIE and len(edges) - 1 >= len(classes):
            break
        reached = coefficient
        cuts.append((float(distinct[best - 1] + distinct[best]) / 2, coefficient))
        place = bisect(edges, best)
        edges.insert(place, best)
        gains[best] = -np.inf
        for start, end in (edges[place - 1], best), (best, edges[place + 1]):
            gains[start + 1 : end] = _gains(below, start, end)
    return cuts


def _gains(below: Floats, start: int, end: int) -> Floats:
    """What each cut within an interval would add to chi-square, divided by the number of rows."""

    def term(counts: Floats) -> Floats:
        return np.asarray((counts**2 / below[-1]).sum(axis=-1) / counts.sum(axis=-1))

    inside = below[start + 1 : end]
    return term(inside - below[start]) + term(below[end] - inside) - term(below[end] - below[start])


class CACC(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Replaces each value by the number of its interval, from 0. An interval includes its upper end.

    After `fit`, `cuts_` holds each column's cuts in rising order.
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.cuts_ = [np.sort([cut for cut, _ in cacc_cuts(column, labels)]) for column in rows.T]
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """The number of each value's interval, of shape (rows, columns)."""
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float64, reset=False)
        intervals = [cuts.searchsorted(column) for cuts, column in zip(self.cuts_, rows.T, strict=True)]
        return np.column_stack(intervals).astype(np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
