"""Links the rows of a table to those of a reference table."""

from enum import IntEnum, auto
from functools import cached_property

import numpy as np

from nearcase.domain.linkage.chance import (
    Chances,
    ValueFrequencies,
    find_copy,
    identifies,
    overlap_is_beyond_chance,
    pairs_are_copies,
    share_of,
)
from nearcase.domain.linkage.pairing import Pairs, pair_compatible, pair_equal
from nearcase.domain.linkage.records import ABSENT, GAP, Keys, Mask, Positions, Records, hash_rows

UNPAIRED = -1
# A table may be made of several that lack different columns. So many patterns of gaps are tried.
_GAP_PATTERNS = 4


class Evidence(IntEnum):
    """How sure it is that the reference holds a row's patient. From COPY on, the row is linked."""

    NONE = auto()
    # Its values equal a reference row's, as they may by chance.
    EQUAL = auto()
    # More rows do so than chance explains, but nothing tells which of them are copies.
    OVERLAP = auto()
    # The tables as a whole show that it is a copy.
    COPY = auto()
    # Its identifier or its own values show it.
    IDENTIFIED = auto()


class Linker:
    """Each step pairs some of the rows that are still free, one to one."""

    def __init__(self, reference: Records, rows: Records) -> None:
        self.reference, self.rows = reference, rows
        self.is_free_reference = np.ones(len(reference), dtype=np.bool_)
        self.is_free_row = np.ones(len(rows), dtype=np.bool_)
        # Both of shape (rows,). A second copy of a row can have evidence, and yet no partner.
        self.partners = np.full(len(rows), UNPAIRED)
        self.evidence = np.full(len(rows), Evidence.NONE)
        # Whether a step found more equal rows than chance explains.
        self.overlaps = False

    @property
    def pairs(self) -> Pairs:
        """The reference rows that have a partner, and their partners."""
        paired = np.flatnonzero(self.partners != UNPAIRED)
        return self.partners[paired], paired

    def ignore_identifiers(self) -> None:
        """Lets the later steps pair rows that have two identifiers or dates, as no step does otherwise."""
        self.reference, self.rows = self.reference.anonymous(), self.rows.anonymous()

    def shared_columns(self, among: Mask) -> Mask:
        """The columns that the reference and these rows both have, of shape (columns,)."""
        in_reference, in_rows = self.reference.cells != GAP, self.rows.cells[:, among] != GAP
        return np.asarray(in_reference.any(axis=1) & in_rows.any(axis=1))

    def pair_visits(self) -> None:
        """Pairs rows that have the same identifier and date, whatever their values."""
        visits = [np.array([one.patients, one.times]) for one in (self.reference, self.rows)]
        old, new = self._free(*(np.logical_and(*fields) for fields in visits))
        self._link(old, new, pair_equal(hash_rows(visits[0][:, old]), hash_rows(visits[1][:, new])))

    def pair_patients(self, columns: Mask, among: Mask) -> None:
        """Pairs those of these rows that have a reference row's identifier, and its values."""
        old, new = self._free(self.reference.patients != ABSENT, among & (self.rows.patients != ABSENT))
        if len(old) and len(new):
            self._link(old, new, pair_compatible(*self._subtables(old, new, columns)))

    def pair_values(self, columns: Mask, among: Mask, least: Evidence = Evidence.COPY) -> None:
        """Weighs the evidence of these rows' values, and pairs those that have at least so much."""
        old, new = self._free(True, among)
        # A row with an identifier can be paired only with one that has none.
        is_named = self.reference.patients[old] != ABSENT, self.rows.patients[new] != ABSENT
        old, new = old[~(is_named[0] & is_named[1].all())], new[~(is_named[1] & is_named[0].all())]
        reference, rows = self._subtables(old, new, columns)
        evidence = np.where(np.isin(rows.keys, reference.keys), Evidence.EQUAL, Evidence.NONE)
        if (evidence == Evidence.NONE).all():
            return
        copy = _pair_copy(reference, rows)
        left, right = copy or pair_compatible(reference, rows)
        frequencies = ValueFrequencies(self._population.select(columns))
        larger = max(reference, rows, key=len)
        chances = frequencies.match_chance(rows.take(right)) * frequencies.understatement(larger)
        evidence[right] = Evidence.COPY if copy else _weigh_overlap(reference, rows, (left, right), chances)
        self.overlaps |= bool(evidence.max() >= Evidence.OVERLAP)
        identified = right[identifies(chances, len(old) * int(self.is_free_row.sum()))]
        evidence[np.isin(rows.keys, rows.keys[identified])] = Evidence.IDENTIFIED
        self.evidence[new] = np.maximum(self.evidence[new], evidence)
        suffices = evidence[right] >= least
        self._take_out(old[left[suffices]], new[right[suffices]])

    def pair_near_copies(self) -> None:
        """Pairs rows that differ in one column, where the others identify a patient."""
        old, new = self._free(True, True)
        if not (len(old) and len(new)):
            return
        reference, rows = self.reference.take(old), self.rows.take(new)
        frequencies = ValueFrequencies(self._population)
        chances = frequencies.match_chance(rows)
        for column in range(len(rows.cells)):
            left, right = pair_compatible(reference, rows, column)
            of_the_rest = chances[right] / frequencies.value_share(rows.take(right), column)
            is_free = self.is_free_reference[old[left]] & self.is_free_row[new[right]]
            chosen = np.flatnonzero(is_free)[identifies(of_the_rest[is_free], len(old) * len(new))]
            self._link(old, new, (left[chosen], right[chosen]))

    @cached_property
    def _population(self) -> Records:
        return Records.concatenate([self.reference, self.rows])

    def _free(self, in_reference: Mask | bool, in_rows: Mask | bool) -> tuple[Positions, Positions]:
        old, new = self.is_free_reference & in_reference, self.is_free_row & in_rows
        return np.flatnonzero(old), np.flatnonzero(new)

    def _subtables(self, old: Positions, new: Positions, columns: Mask) -> tuple[Records, Records]:
        return self.reference.take(old).select(columns), self.rows.take(new).select(columns)

    def _link(self, old: Positions, new: Positions, pairs: Pairs) -> None:
        self.evidence[new[pairs[1]]] = Evidence.IDENTIFIED
        self._take_out(old[pairs[0]], new[pairs[1]])

    def _take_out(self, old: Positions, new: Positions) -> None:
        self.partners[new] = old
        self.is_free_reference[old] = self.is_free_row[new] = False


def link(reference: Records, rows: Records) -> Linker:
    """A linker that has made every sure link, over the columns that both sides have."""
    linker = Linker(reference, rows)
    linker.pair_visits()
    for among in [np.ones(len(rows), dtype=np.bool_), *_rows_by_gaps(rows)]:
        if (columns := linker.shared_columns(among)).any():
            linker.pair_patients(columns, among)
        linker.pair_values(columns, among)
    return linker


def _rows_by_gaps(rows: Records) -> list[Mask]:
    """For each of the commonest patterns of gaps, the rows that lack those columns, unless all do."""
    gaps = rows.cells == GAP
    _, examples, counts = np.unique(hash_rows(gaps), return_index=True, return_counts=True)
    commonest = examples[np.argsort(-counts, kind="stable")[:_GAP_PATTERNS]]
    return [among for row in commonest if not (among := gaps[gaps[:, row]].all(axis=0)).all()]


def _further_keys(reference: Records, rows: Records) -> list[tuple[Keys, Keys]]:
    """What else copies share, for each side: dates and outcomes, and then dates alone.

    An outcome may have been corrected, or followed for longer. Dates count only if every row has one.
    """
    is_dated = bool(reference.times.all() and rows.times.all())
    old, new = (np.array([one.times * is_dated, one.outcomes]) for one in (reference, rows))
    return [(hash_rows(old[:count]), hash_rows(new[:count])) for count in (2, 1)]


def _pair_copy(reference: Records, rows: Records) -> Pairs | None:
    """The pairs, if one table is a stretch of the other, or all of it in another order."""
    whole = np.arange(min(len(reference), len(rows)))
    for old_further, new_further in _further_keys(reference, rows):
        if starts := find_copy(reference.keys + old_further, rows.keys + new_further):
            old, new = whole + starts[0], whole + starts[1]
            left, right = pair_compatible(reference.take(old), rows.take(new))
            return (old[left], new[right]) if len(left) == len(whole) else None
    return None


def _weigh_overlap(reference: Records, rows: Records, pairs: Pairs, chances: Chances) -> Positions:
    """The `Evidence` that the tables as a whole give for each pair, of shape (pairs,)."""
    evidence = np.full(len(chances), Evidence.EQUAL)
    for old_further, new_further in _further_keys(reference, rows):
        agrees = old_further[pairs[0]] == new_further[pairs[1]]
        if overlap_is_beyond_chance(reference.keys + old_further, rows.keys + new_further, agrees.sum()):
            everyone = np.concatenate([old_further, new_further])
            # A pair's own two rows say nothing of how common its date and outcome are.
            shares = share_of(new_further[pairs[1][agrees]], everyone) - 2 / len(everyone)
            is_copy = pairs_are_copies(chances[agrees] * shares, len(reference), len(rows))
            evidence = np.maximum(evidence, np.where(agrees & is_copy, Evidence.COPY, Evidence.OVERLAP))
    return evidence
