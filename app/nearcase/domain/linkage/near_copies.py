"""Rows of one table that are nearly equal, as imputed, jittered or re-entered copies of one patient are.

Two rows are close in a column where few rows lie between them. A table has near copies where some rows have
neighbours that stand apart from all others, and that share their outcome far more often than the next do.
Those pairs show how copies differ in each column, and the likelihood ratio of Fellegi and Sunter (1969) then
links the rest. A class decides only whether there are copies, never which rows they are.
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
_PROBES, _MOST_COPIES = 400, 50
# The neighbours after a probe's copies, whose outcomes are compared with theirs.
_COMPARED = 4
# The shares of the probes that are tried as those with copies.
_COPIED_SHARES = 1, 0.5, 0.25, 0.1, 0.05
_STANDARD_ERRORS = 4
# So many probes with so wide a drop have copies, even where the outcome is too rare or too plain to show it.
_LEAST_APART, _CLEAR_DROP = 10, 4.0
# Of the way from the next neighbour's agreement in outcome to perfect agreement.
_LEAST_AGREEMENT = 0.7
# The levels of agreement in a column are these shares of rows between the two, and then equality.
_LEVELS = np.array([0.01, 0.03, 0.1, 0.3])
_EQUAL, _GAP = len(_LEVELS) + 1, len(_LEVELS) + 2
_CANDIDATES = 30
# So many pairs give the shares of the levels, and are compared at a time.
_PAIRS = 40_000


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
        is_gap = np.maximum(self.between(left, left), self.between(right, right)) == 1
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
    seeds = _sure_copies(cohort, ranks, _probes(cohort, random))
    if not len(seeds[0]):
        return seeds
    if cohort.days is not None:
        # Copies share their length of follow-up, which strangers seldom do.
        ranks = _Ranks.of(np.vstack([cohort.rows.T, cohort.days]))
    strangers = random.integers(len(cohort), size=_PAIRS), random.integers(len(cohort), size=_PAIRS)
    by_chance = _level_shares(ranks, strangers)
    # A column such as the number of the imputation differs among copies, and must not keep them apart.
    scales = np.maximum(1 - ranks.between(*seeds).mean(axis=1) / ranks.between(*strangers).mean(axis=1), 0)
    points = (ranks.under + ranks.up_to).T * scales
    count = min(_CANDIDATES, len(cohort))
    nearest = np.asarray(KDTree(points).query(points, count, eps=0.5, p=1)[1], dtype=np.intp)
    left, right = np.repeat(np.arange(len(cohort)), count), nearest.ravel()
    left, right = left[left != right], right[left != right]
    blocks = np.array_split(np.arange(len(left)), 1 + len(left) // _PAIRS)
    # The surest copies agree the best, so the first links give a fairer account of how copies differ.
    for _ in range(2):
        some = seeds[0][:: 1 + len(seeds[0]) // _PAIRS], seeds[1][:: 1 + len(seeds[0]) // _PAIRS]
        in_copies = _level_shares(ranks, some)
        usual = float(np.median(_log_ratios(ranks, some, in_copies, by_chance)))
        ratios = [_log_ratios(ranks, (left[each], right[each]), in_copies, by_chance) for each in blocks]
        if (is_link := np.concatenate(ratios) > max(log(len(cohort)), usual / 3)).any():
            seeds = left[is_link], right[is_link]
    return seeds


def _probes(cohort: Cohort, random: np.random.Generator) -> Positions:
    """Random rows, in which a rare outcome is commoner than in the table, since its agreeing says more."""
    _, outcomes, counts = np.unique(cohort.outcomes, return_inverse=True, return_counts=True)
    return np.argsort(random.exponential(np.sqrt(counts[outcomes])))[:_PROBES]


def _sure_copies(cohort: Cohort, ranks: _Ranks, probes: Positions) -> Pairs:
    """The probes that have copies, each with its neighbours up to the widest drop in closeness."""
    nobody = np.empty(0, dtype=np.intp)
    depth = min(_MOST_COPIES + 2 * _COMPARED, len(cohort) // 2)
    found = []
    for probe in probes if depth > 2 * _COMPARED else ():
        closeness = ranks.closeness(np.array([probe]), slice(None))
        closeness[cohort.groups == cohort.groups[probe]] = 0
        nearest = np.argpartition(-closeness, depth)[:depth]
        nearest = nearest[np.argsort(-closeness[nearest], kind="stable")]
        closeness = closeness[nearest]
        count = 1 + int(np.diff(closeness[: -2 * _COMPARED + 1]).argmin())
        # Strangers' closeness has an exponential tail, and this is its scale.
        scale = max((closeness[count] - closeness[-1]) / log(depth / count), 1)
        if closeness[0] > log(len(cohort) / FALSE_LINK_RATE):
            drop = (closeness[count - 1] - closeness[count]) / scale
            found.append((drop, probe, nearest[:count], nearest[count : count + _COMPARED]))
    found.sort(key=lambda each: -each[0])
    outcomes = _Ranks.of(cohort.table[:, cohort.rows.shape[1] :].T)
    sizes = [int(share * len(probes)) for share in _COPIED_SHARES]
    for chosen in filter(None, (found[:size] for size in sizes)):
        drops, rows, copies, beyond = zip(*chosen, strict=True)
        own, first, *following = (
            outcomes.closeness(np.array(rows), np.array(others))
            for others in (rows, [each[0] for each in copies], *zip(*beyond, strict=True))
        )
        gains, most = first - np.mean(following, axis=0), own - np.mean(following, axis=0)
        is_clear = gains.sum() > _STANDARD_ERRORS * np.sqrt(gains @ gains)
        stand_apart = len(rows) >= _LEAST_APART and np.median(drops) > _CLEAR_DROP
        if (is_clear or stand_apart) and gains.sum() >= _LEAST_AGREEMENT * most.sum():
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
