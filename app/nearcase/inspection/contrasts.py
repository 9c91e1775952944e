"""Whether some rows of a table differ from the rest, in a column of any kind."""

from dataclasses import dataclass, replace

import numpy as np

from nearcase.domain.cases.values import choice_key
from nearcase.domain.matching import listed
from nearcase.domain.spec import Kind
from nearcase.kernels.arrays import Bools, Floats
from nearcase.specs.table_column import TableColumn

MOST_CLASSES = 20
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Contrast:
    # The rows' mean rank less that of the rest, in standard deviations, and the same in standard errors.
    difference: float = 0.0
    z: float = 0.0
    # The rows' share of all that have a value.
    share: float = 0.0
    description: str = ""

    @property
    def is_clear(self) -> bool:
        return abs(self.z) > _STANDARD_ERRORS


def ranks(values: Floats) -> Floats:
    """Each value's mid-rank. Shape (values,)."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[positions])


def rank_contrast(values: Floats, rows: Bools) -> Contrast:
    """Wilcoxon's rank-sum test of these rows against the rest. Gaps are in neither."""
    is_known = ~np.isnan(values)
    ranked, among = ranks(values[is_known]), rows[is_known]
    if among.all() or not among.any() or not ranked.std():
        return Contrast()
    difference, share = (ranked[among].mean() - ranked[~among].mean()) / ranked.std(), among.mean()
    z = difference * np.sqrt(len(among) * share * (1 - share))
    return Contrast(float(difference), float(z), float(share), f"theirs is {'higher' if z > 0 else 'lower'}")


def outcome_contrast(outcome: TableColumn, rows: Bools) -> Contrast:
    """That of a number, or of the class in which the rows differ most clearly from the rest."""
    if len(outcome.key_counts) > MOST_CLASSES and outcome.kind is Kind.NUMBER:
        return rank_contrast(outcome.values, rows)
    keys, found = np.array(outcome.keys), Contrast()
    for cell, _ in outcome.counts.most_common(MOST_CLASSES):
        is_class = np.where(keys == "", np.nan, keys == choice_key(cell))
        if (contrast := rank_contrast(is_class, rows)).z > found.z:
            theirs, usual = (np.nanmean(is_class[each]) for each in (rows, ~rows))
            words = f"{theirs:.0%} of them have {listed([cell])}, against {usual:.0%} of the rest"
            found = replace(contrast, description=words)
    return found
