"""No figure is shown for under ten patients, since it could give one of them away."""

from collections.abc import Sequence

import numpy as np

from nearcase.evaluation.metrics.scored import Scored
from nearcase.kernels.arrays import Bools

SMALLEST_GROUP = 10


def is_small(count: int) -> bool:
    """An empty group gives nobody away."""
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


def quantile_bins(scored: Scored, most_bins: int) -> list[Bools]:
    """Masks of about equal size, by rising prediction, each of ten patients or more. Ties stay together."""
    count = min(most_bins, scored.patients // SMALLEST_GROUP)
    if count == 0:
        return []
    edges = np.quantile(scored.predicted, np.arange(1, count) / count)
    positions = np.searchsorted(edges, scored.predicted)
    bins: list[Bools] = []
    waiting = np.zeros(len(scored), dtype=np.bool_)
    for position in range(count):
        waiting = waiting | (positions == position)
        if scored.take(waiting).patients >= SMALLEST_GROUP:
            bins.append(waiting)
            waiting = np.zeros_like(waiting)
    bins[-1] |= waiting
    return bins
