"""Which rows a start was trained on. A bundle keeps no identifiers, so only their values can tell."""

from collections import defaultdict

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.kernels.arrays import Floats, Ints

NO_COPY = -1
# The most rows that may be expected to equal a row by chance, for an equal one to be the same patient.
MOST_EXPECTED_BY_CHANCE = 0.05
# Where this share of the smaller table is in the larger, plain rows are the same patients too.
NEARLY_ALL = 0.95


def copies_among(trained: Cohort, cohort: Cohort) -> Ints:
    """For each row of the cohort, its position among the trained rows, or NO_COPY."""
    if not trained:
        return np.full(len(cohort), NO_COPY)
    theirs, ours = trained.rows, cohort.rows
    recorded = ~np.isnan(ours).all(axis=0) & ~np.isnan(theirs).all(axis=0)
    theirs, ours = _comparable(theirs[:, recorded]), _comparable(ours[:, recorded])
    # A detailed row is known by its features alone, since its outcome may have been brought up to date.
    by_features = np.where(_expected(theirs, ours) < MOST_EXPECTED_BY_CHANCE, _paired(theirs, ours), NO_COPY)
    whole = _paired(np.column_stack([theirs, trained.outcomes]), np.column_stack([ours, cohort.outcomes]))
    if np.count_nonzero(whole != NO_COPY) >= NEARLY_ALL * min(len(trained), len(cohort)):
        return np.where(whole != NO_COPY, whole, by_features)
    return by_features


def _comparable(rows: Floats) -> Floats:
    """Rows in which gaps are equal, and the last digits of a conversion between units are gone."""
    fractions, exponents = np.frexp(rows)
    return np.asarray(np.nan_to_num(np.ldexp(fractions.round(6), exponents), nan=np.inf) + 0.0)


def _expected(theirs: Floats, ours: Floats) -> Floats:
    """How many of their rows would equal each of ours, if the columns were unrelated."""
    expected = np.full(len(ours), float(len(theirs)))
    for known, column in zip(np.sort(theirs, axis=0).T, ours.T, strict=True):
        expected *= (known.searchsorted(column, "right") - known.searchsorted(column)) / len(known)
    return expected


def _paired(theirs: Floats, ours: Floats) -> Ints:
    """Pairs equal rows, each of theirs at most once."""
    waiting: dict[bytes, list[int]] = defaultdict(list)
    for position, row in enumerate(theirs):
        waiting[row.tobytes()].append(position)
    return np.array([equal.pop() if (equal := waiting.get(row.tobytes())) else NO_COPY for row in ours])
