"""Rows of one table that are nearly equal, as imputed, jittered or re-entered copies of one patient are.

Two rows are close in a column where few rows lie between them. A table has near copies where some rows have
neighbours that stand apart from all others, and that share their outcome far more often than the next do.
Those pairs show how copies differ in each column, and the likelihood ratio of Fellegi and Sunter (1969) then
links the rest. The outcome decides only whether there are copies, never which rows they are.
"""

from dataclasses import dataclass
from math import log
from typing import Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.encoding import Floats
from nearcase.domain.linkage.chance import FALSE_LINK_RATE
from nearcase.domain.linkage.cohorts import duplicate_groups
from nearcase.domain.linkage.pairing import Pairs
from nearcase.domain.linkage.records import Positions

# The rows whose neighbours are sought in the whole table, and the most copies that one may have.
_PROBES, _MOST_COPIES = 200, 50
# The shares of the probes that are tried as those with copies.
_COPIED_SHARES = 1, 0.5, 0.25, 0.1
_STANDARD_ERRORS = 4.5
# Of the way from the next neighbour's agreement in outcome to perfect agreement.
_LEAST_AGREEMENT = 0.7
# The levels of agreement in a column are these shares of rows between the two, and then equality.
_LEVELS = np.array([0.01, 0.03, 0.1, 0.3])
_EQUAL, _GAP = len(_LEVELS) + 1, len(_LEVELS) + 2
_CANDIDATES = 30


@dataclass(frozen=True)
class _Ranks:
    """The share of each column's values that are under each row's, and that are not over it.

    Both have the shape (columns, rows). A gap reaches from 0 to 1.
    """

    under: Floats
    up_to: Floats

    @classmethod
    def of(cls, columns: Floats) -> Self:
        under, up_to = np.zeros(columns.shape), np.ones(columns.shape)
        for at, values in enumerate(columns):
            known = ~np.isnan(values)
            ordered = np.sort(values[known])
            under[at, known] = ordered.searchsorted(values[known]) / len(ordered)
            up_to[at, known] = ordered.searchsorted(values[known], "right") / len(ordered)
        return cls(under, up_to)

    def between(self, left: Positions, right: Positions | slice) -> Floats:
        """The share of rows from one of each pair to the other, of shape (columns, pairs)."""
        highest = np.maximum(self.up_to[:, left], self.up_to[:, right])
        return np.asarray(highest - np.minimum(self.under[:, left], self.under[:, right]))

    def closeness(self, left: Positions, right: Positions | slice) -> Floats:
        """Minus the logarithm of the chance that a stranger lies as close. Shape (pairs,)."""
        return np.asarray(-np.log(self.between(left, right)).sum(axis=0))

    def levels(self, left: Positions, right: Positions) -> Positions:
        """Each pair's level of agreement, of shape (columns, pairs)."""
        widths = self.up_to - self.under
        is_gap = np.maximum(widths[:, left], widths[:, right]) == 1
        is_equal = self.under[:, left] == self.under[:, right]
        return np.select([is_gap, is_equal], [_GAP, _EQUAL], _LEVELS.searchsorted(self.between(left, right)))


def patient_groups(cohort: Cohort) -> Positions:
    """For each row, the first of its patient's: by identifier, or as an exact or near copy. Shape (rows,)."""
    rows, (left, right) = np.arange(len(cohort)), _near_copies(cohort)
    links = (
        np.concatenate([rows, rows, left]),
        np.concatenate([cohort.groups, duplicate_groups(cohort), right]),
    )
    graph = coo_array((np.ones(len(links[0])), links), shape=(len(rows), len(rows)))
    _, firsts, patients = np.unique(connected_components(graph, directed=False)[1], True, True)
    return np.asarray(firsts[patients])


def _near_copies(cohort: Cohort) -> Pairs:
    ranks, random = _Ranks.of(cohort.rows.T), np.random.default_rng(0)
    seeds = _sure_copies(cohort, ranks, random.permutation(len(cohort))[:_PROBES])
    if not len(seeds[0]):
        return seeds
    strangers = (
        random.integers(len(cohort), size=100 * _PROBES),
        random.integers(len(cohort), size=100 * _PROBES),
    )
    by_chance = _level_shares(ranks, strangers)
    # A column such as the number of the imputation differs among copies, and must not keep them apart.
    scales = np.maximum(1 - ranks.between(*seeds).mean(axis=1) / ranks.between(*strangers).mean(axis=1), 0)
    points = (ranks.under + ranks.up_to).T * scales
    count = min(_CANDIDATES, len(cohort))
    nearest = np.asarray(KDTree(points).query(points, count, eps=0.5, p=1)[1], dtype=np.intp)
    left, right = np.repeat(np.arange(len(cohort)), count), nearest.ravel()
    left, right = left[left != right], right[left != right]
    # The surest copies agree the best, so the first links give a fairer account of how copies differ.
    for _ in range(2):
        in_copies = _level_shares(ranks, seeds)
        usual = float(np.median(_log_ratios(ranks, seeds, in_copies, by_chance)))
        is_link = _log_ratios(ranks, (left, right), in_copies, by_chance) > max(log(len(cohort)), usual / 3)
        if is_link.any():
            seeds = left[is_link], right[is_link]
    return seeds


def _sure_copies(cohort: Cohort, ranks: _Ranks, probes: Positions) -> Pairs:
    """The probes that have copies, each with its neighbours up to the widest drop in closeness."""
    nobody = np.empty(0, dtype=np.intp)
    depth = min(_MOST_COPIES + 1, len(cohort) // 4)
    found = []
    for probe in probes if depth > 1 else ():
        closeness = ranks.closeness(np.array([probe]), slice(None))
        closeness[cohort.groups == cohort.groups[probe]] = 0
        nearest = np.argpartition(-closeness, depth)[:depth]
        nearest = nearest[np.argsort(-closeness[nearest], kind="stable")]
        drops = -np.diff(closeness[nearest])
        if closeness[nearest[0]] > log(len(cohort) / FALSE_LINK_RATE):
            found.append((drops.max(), probe, nearest[: drops.argmax() + 1], nearest[drops.argmax() + 1]))
    found.sort(key=lambda each: -each[0])
    outcomes = _Ranks.of(cohort.table[:, cohort.rows.shape[1] :].T)
    for share in _COPIED_SHARES:
        if not (chosen := found[: int(share * len(probes))]):
            break
        _, rows, copies, beyond = zip(*chosen, strict=True)
        own, first, following = (
            outcomes.closeness(np.array(rows), np.array(others))
            for others in (rows, [each[0] for each in copies], beyond)
        )
        gains = first - following
        is_clear = gains.sum() > _STANDARD_ERRORS * np.sqrt(gains @ gains)
        if is_clear and gains.sum() > _LEAST_AGREEMENT * (own - following).sum():
            return np.repeat(rows, list(map(len, copies))), np.concatenate(copies)
    return nobody, nobody


def _level_shares(ranks: _Ranks, pairs: Pairs) -> Floats:
    """How often the pairs have each level, of shape (columns, levels)."""
    counts = np.array([np.bincount(each, minlength=_GAP + 1) for each in ranks.levels(*pairs)]) + 0.5
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def _log_ratios(ranks: _Ranks, pairs: Pairs, in_copies: Floats, by_chance: Floats) -> Floats:
    """Each pair's log likelihood ratio of being copies. An equal value counts as much as it is rare."""
    levels, columns = ranks.levels(*pairs), np.arange(len(in_copies))[:, None]
    chances = np.where(levels == _EQUAL, ranks.between(*pairs), by_chance[columns, levels])
    return np.asarray(np.log(in_copies[columns, levels] / chances).sum(axis=0, where=levels != _GAP))
