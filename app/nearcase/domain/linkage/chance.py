"""What different patients have in common by chance: one row's values, or many rows of two tables."""

from collections import Counter
from functools import cached_property
from math import comb, lgamma, log, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearcase.domain.linkage.records import ABSENT, GAP, Keys, Mask, Records, hash_rows

Chances = NDArray[np.float64]

# Values identify a patient where fewer links than this, for each that is made, would be made by chance.
FALSE_LINK_RATE = 0.01
# A measurement is taken to have this many values at least, however few rows show it.
_PRIOR_VALUES = 10
# The estimate is checked on so many rows, and raised by this factor at most.
_CALIBRATION_ROWS, _LARGEST_UNDERSTATEMENT = 1000, 1000
# Tables are copies where chance explains no more than this share of their equal rows.
_CHANCE_SHARE_OF_A_COPY = 0.05
_STANDARD_ERRORS = 3
# Values that more rows share say little about an overlap, and cost much to count.
_LARGEST_GROUP = 200


class ValueFrequencies:
    """How common values are in a population, which includes the rows that it is asked about."""

    def __init__(self, population: Records) -> None:
        self._population = population

    def match_chance(self, rows: Records) -> Chances:
        """The chance that another patient has each row's values, of shape (rows,).

        Flags and categories go together, so their combination is counted as one value. Measurements are
        taken to be independent, unless rows that differ in only one column show that they are not.
        """
        population, is_code = self._population, ~self._population.is_measured
        chance = share_of(hash_rows(rows.cells[is_code]), hash_rows(population.cells[is_code]))
        by_neighbours = np.zeros(len(rows))
        for column in range(len(is_code)):
            share = self.value_share(rows, column)
            if not is_code[column]:
                chance *= share
            # Neither the row itself counts, nor one more, which may be its mistyped copy.
            neighbours = _count(rows.keys_without(column), self._distinct.keys_without(column)) - 2
            by_neighbours = np.maximum(by_neighbours, share * neighbours / len(population))
        return np.maximum(chance, by_neighbours)

    def understatement(self, table: Records) -> float:
        """The factor, of 1 or more, by which a table's patients share values more often than estimated.

        Columns that are derived from others cause that. So do rows pasted twice, which is why it is capped.
        """
        # One patient's equal visits count once.
        owners = np.where(table.patients == ABSENT, np.arange(len(table), dtype=np.uint64), table.patients)
        patients = np.unique(hash_rows(np.array([table.keys, owners])), return_index=True)[1]
        counts = np.unique(table.keys[patients], return_counts=True)[1]
        if not (found := counts @ (counts - 1)):
            return 1
        some = table.take(np.sort(patients)[:: 1 + len(patients) // _CALIBRATION_ROWS])
        expected = len(patients) * (len(patients) - 1) * self.match_chance(some).mean()
        return float(np.clip(found / max(expected, 1 / _LARGEST_UNDERSTATEMENT), 1, _LARGEST_UNDERSTATEMENT))

    def value_share(self, rows: Records, column: int) -> Chances:
        """The share of patients who have each row's value in this column, of shape (rows,). A gap's is 1."""
        values, everyone = rows.cells[column], self._population.cells[column]
        given = everyone[everyone != GAP]
        return np.where(values == GAP, 1, _count(values, given) / (len(given) + _PRIOR_VALUES))

    @cached_property
    def _distinct(self) -> Records:
        return self._population.take(np.unique(self._population.keys, return_index=True)[1])


def identifies(chances: Chances, comparisons: int) -> Mask:
    """Which of the equal pairs that so many comparisons found are one patient's, of shape (pairs,).

    It is Benjamini and Hochberg's procedure: the more pairs have rare values, the less rare each must be.
    """
    ranked = np.sort(chances)
    passing = ranked[comparisons * ranked < FALSE_LINK_RATE * np.arange(1, len(ranked) + 1)]
    return chances <= float(passing.max(initial=-1))


def identifies_alone(rows: Records, population: Records) -> Mask:
    """Whether each row's values single it out, of shape (rows,), where only that patient is sought."""
    return len(population) * ValueFrequencies(population).match_chance(rows) < FALSE_LINK_RATE


def overlap_is_beyond_chance(first: Keys, second: Keys, pairs: int) -> bool:
    """Whether two tables give more equal pairs than if all their rows had been dealt out at random."""
    groups = np.unique(np.concatenate([first, second]), return_inverse=True)[1]
    sizes, share = np.bincount(groups), len(first) / len(groups)
    in_first = np.bincount(groups[: len(first)], minlength=len(sizes))
    expected, variance = float(np.minimum(in_first, sizes - in_first)[sizes > _LARGEST_GROUP].sum()), 0.0
    for size, count in Counter(sizes[(sizes > 1) & (sizes <= _LARGEST_GROUP)].tolist()).items():
        splits = [
            (min(left, size - left), comb(size, left) * share**left * (1 - share) ** (size - left))
            for left in range(size + 1)
        ]
        mean = sum(found * chance for found, chance in splits)
        expected += count * mean
        variance += count * sum((found - mean) ** 2 * chance for found, chance in splits)
    # The one more allows for a count that is mostly zero, whose tail is longer than a normal one.
    return pairs > expected + _STANDARD_ERRORS * sqrt(variance) + 1


def pairs_are_copies(chances: Chances, size: int, other_size: int) -> bool:
    """Whether chance explains hardly any of the equal pairs of two tables, given each pair's own chance.

    A table's unpaired rows are strangers to the other table, and tell how many more were paired by chance.
    """
    for rows, others in (size, other_size), (other_size, size):
        unmatched = float(np.exp(-others * chances).mean())
        if (rows - len(chances) + 1) * (1 - unmatched) < _CHANCE_SHARE_OF_A_COPY * len(chances) * unmatched:
            return True
    return False


def find_copy(first: Keys, second: Keys) -> tuple[int, int] | None:
    """Where a copy starts in each table, if one is a stretch of the other, or all of it in another order.

    None if neither is, or if chance could have brought that about.
    """
    short, long = sorted((first, second), key=len)
    if len(short) == len(long) and np.array_equal(np.sort(short), np.sort(long)):
        start, counts = 0, np.unique(short, return_counts=True)[1].tolist()
        log_orders = lgamma(len(short) + 1) - sum(lgamma(count + 1) for count in counts)
        log_chance = log_orders + np.log(share_of(short, long)).sum()
    else:
        start, misalignment = divmod(long.tobytes().find(short.tobytes()), long.itemsize)
        if start < 0 or misalignment:
            return None
        # In sorted tables, a row that equals the one before it is no coincidence.
        changes = short[1:][short[1:] != short[:-1]]
        log_chance = log(len(long)) + np.log(share_of(changes, long)).sum()
    if log(len(short)) + log_chance >= log(FALSE_LINK_RATE):
        return None
    return (0, start) if short is first else (start, 0)


def share_of(keys: Keys, among: Keys) -> Chances:
    """The share of `among` that equals each key, of shape (keys,)."""
    return _count(keys, among) / len(among)


def _count(values: NDArray[Any], among: NDArray[Any]) -> NDArray[np.intp]:
    ordered = np.sort(among)
    return ordered.searchsorted(values, "right") - ordered.searchsorted(values)
