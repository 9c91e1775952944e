"""No figure is shown for under ten patients, since it could give one of them away."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from nearcase.evaluation.metrics.predictions import Predictions, Rows
from nearcase.kernels.arrays import Bools

SMALLEST_GROUP = 10

Key = TypeVar("Key")


def is_small(count: int) -> bool:
    """Whether a group of this size must be hidden. An empty one gives nobody away."""
    return 0 < count < SMALLEST_GROUP


def hidden_groups(sizes: Sequence[int]) -> set[int]:
    """The positions to hide among groups that make up a whole.

    A small group could be worked out from the whole and the others, so the next smallest is hidden with it.
    """
    hidden: set[int] = set()
    for position in sorted(range(len(sizes)), key=sizes.__getitem__):
        if is_small(sizes[position]) or is_small(sum(sizes[other] for other in hidden)):
            hidden.add(position)
    return hidden


def hidden_among(predictions: Predictions, sizes: Sequence[int]) -> set[int]:
    """The `hidden_groups` of these rows, which are none if they show small groups."""
    return set() if predictions.shows_small_groups else hidden_groups(sizes)


def split_for_display(predictions: Rows, masks: Mapping[Key, Bools]) -> dict[Key, Rows | None]:
    """The rows under each of the masks, which make up the whole, or None for a group to hide."""
    parts = {key: predictions.take(mask) for key, mask in masks.items()}
    hidden = hidden_among(predictions, [part.patients for part in parts.values()])
    return {key: None if at in hidden else part for at, (key, part) in enumerate(parts.items())}


def quantile_bins(predictions: Predictions, most_bins: int) -> list[Bools]:
    """Masks of shape (rows,) by rising prediction, about equal and of ten patients or more. Ties stay."""
    count = min(most_bins, predictions.patients // SMALLEST_GROUP)
    if count == 0:
        return []
    edges = np.quantile(predictions.predicted, np.arange(1, count) / count)
    positions = np.searchsorted(edges, predictions.predicted)
    bins: list[Bools] = []
    waiting = np.zeros(len(predictions), dtype=np.bool_)
    for position in range(count):
        waiting = waiting | (positions == position)
        if predictions.take(waiting).patients >= SMALLEST_GROUP:
            bins.append(waiting)
            waiting = np.zeros_like(waiting)
    bins[-1] |= waiting
    return bins
