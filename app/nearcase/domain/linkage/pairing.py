"""Pairs rows whose keys are equal, one to one."""

from itertools import product

import numpy as np

from nearcase.domain.linkage.records import Keys, Positions, Records, hash_rows

# Positions on one side, and those of their partners on the other. Both have the shape (pairs,).
Pairs = tuple[Positions, Positions]
# Whether a field is kept on each side. Blanked on one, it equals only an absent field on the other.
_EQUAL_OR_ABSENT = (True, True), (False, True), (True, False)


def pair_compatible(first: Records, second: Records, column_left_out: int | None = None) -> Pairs:
    """Pairs with equal values, whose identifiers and dates are equal or absent. The closest go first."""
    old_fields, new_fields = (_fields(one, column_left_out) for one in (first, second))
    old = np.flatnonzero(np.isin(old_fields[0], new_fields[0]))
    new = np.flatnonzero(np.isin(new_fields[0], old_fields[0]))
    partners = np.full(len(second), -1)
    for outcome, patient, time in product([(True, True), (False, False)], _EQUAL_OR_ABSENT, _EQUAL_OR_ABSENT):
        if len(old) and len(new):
            kept = np.array([(True, True), outcome, patient, time])
            old_keys, new_keys = old_fields[:, old] * kept[:, :1], new_fields[:, new] * kept[:, 1:]
            left, right = pair_equal(hash_rows(old_keys), hash_rows(new_keys))
            partners[new[right]] = old[left]
            old, new = np.delete(old, left), np.delete(new, right)
    return partners[partners >= 0], np.flatnonzero(partners >= 0)


def pair_equal(first: Keys, second: Keys) -> Pairs:
    """Pairs with equal keys. Rows that share a key are taken in their order."""
    old, new = np.argsort(first, kind="stable"), np.argsort(second, kind="stable")
    held, sought = first[old], second[new]
    places = held.searchsorted(sought) + np.arange(len(sought)) - sought.searchsorted(sought)
    is_found = places < held.searchsorted(sought, "right")
    return old[places[is_found]], new[is_found]


def _fields(records: Records, column_left_out: int | None) -> Keys:
    keys = records.keys if column_left_out is None else records.keys_without(column_left_out)
    return np.array([keys, records.outcomes, records.patients, records.times])
