"""Merging a large memory into a bounded number of weighted centres."""

import numpy as np

from nearcase.kernels.arrays import Floats, Ints, blocks, spread_out
from nearcase.kernels.grnn import Memory

ROUNDS = 4
ROWS_IN_A_BLOCK = 256


def merge(memory: Memory, most: int) -> tuple[Memory, Ints]:
    """At most `most` centres by k-means, and the centre that each point went into.

    Servers merge a site's rows as they load them, so this needs numpy alone and draws no random numbers.
    """
    if len(memory.points) <= most:
        return memory, np.arange(len(memory.points))
    centres = memory.points[spread_out(len(memory.points), most)]
    for _ in range(ROUNDS):
        slots = np.unique(_nearest(memory.points, centres), return_inverse=True)[1]
        centres = _means(memory.points, memory.weights, slots)
    targets = _means(memory.targets, memory.weights, slots)
    return Memory(memory.scales, centres, targets, np.bincount(slots, memory.weights).astype(float)), slots


def _nearest(points: Floats, centres: Floats) -> Ints:
    halves = 0.5 * np.vecdot(centres, centres)
    return np.concatenate(
        [
            (points[block] @ centres.T - halves).argmax(axis=1)
            for block in blocks(len(points), ROWS_IN_A_BLOCK)
        ]
    )


def _means(values: Floats, weights: Floats, slots: Ints) -> Floats:
    totals = np.column_stack([np.bincount(slots, weights * column) for column in values.T])
    return np.divide(totals, np.bincount(slots, weights)[:, None], dtype=np.float64)
