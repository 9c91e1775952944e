"""Which remembered row a sent one is, where no identifier and date say so, and when to ask."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from itertools import chain

import numpy as np

from nearcase.domain.cases.case import Sample
from nearcase.domain.linkage.linker import UNPAIRED, Evidence, Linker, link
from nearcase.domain.linkage.records import ABSENT, Mask, Records, feature_names

# With this share of a file's rows in the memory, or of the memory's in the file, it may be one table.
_NEARLY_ALL = 0.95


class Alike(StrEnum):
    """A steward's answer to whether rows that are alike are the same patients."""

    SAME = "same"
    DIFFERENT = "different"


def find_resent(
    remembered: Mapping[int, Sample],
    sent: Sequence[Sample],
    known: Mapping[int, Sequence[int]],
    answer: Alike | None,
) -> tuple[dict[int, int], dict[int, int]]:
    """The sure pairs beyond those `known`, and the doubtful ones, of which an answer leaves none.

    Each gives, by the position of a sent row, the id of a remembered one.
    """
    is_an_upload, taken = any(one.score_id is None for one in sent), set(chain.from_iterable(known.values()))
    # Two scores are two visits, and a score too many must be retracted.
    is_free = [key not in taken and (is_an_upload or not one.score_id) for key, one in remembered.items()]
    if not any(is_free) or len(known) == len(sent):
        return {}, {}
    held = list(remembered.values())
    names = feature_names(chain(held, sent))
    linker = Linker(Records.of_samples(held, names), Records.of_samples(sent, names))
    linker.is_free_reference[:], linker.is_free_row[list(known)] = is_free, False

    every_column, every_row = np.ones(len(names), dtype=np.bool_), np.ones(len(sent), dtype=np.bool_)
    linker.pair_patients(every_column, every_row)
    linker.pair_values(every_column, every_row, Evidence.EQUAL)
    is_equal, smaller = linker.partners != UNPAIRED, min(len(sent), len(held))
    is_nearly_all = len(known) + is_equal.sum() >= _NEARLY_ALL * smaller
    is_sure = is_equal & (linker.evidence >= _evidence_needed(linker, is_nearly_all, answer))
    is_sent_again = 2 * (len(known) + is_sure.sum()) > smaller
    may_be_one_table = is_an_upload and (is_nearly_all or is_sent_again)
    is_chance = is_equal & (linker.evidence == Evidence.EQUAL) & (not may_be_one_table)
    _pair_mistaken_rows(linker, is_an_upload and (is_sent_again or linker.overlaps))

    ids = np.array(list(remembered))

    def pairs(rows: Mask) -> dict[int, int]:
        return dict(zip(np.flatnonzero(rows).tolist(), ids[linker.partners[rows]].tolist(), strict=True))

    is_paired = linker.partners != UNPAIRED
    if answer is None:
        return pairs(is_sure), pairs(is_paired & ~is_sure & ~is_chance)
    return pairs(is_paired if answer is Alike.SAME else is_sure), {}


def find_come_due(waiting: Mapping[int, Sample], due: Sequence[Sample]) -> set[int]:
    """The ids of the rows that wait for their horizon, and whose place a due row takes.

    A waiting row is expected again, so its date and its values suffice, however many patients share them.
    """
    dates = {one.case.observed_at for one in waiting.values()}
    if not (rows := [one for one in due if one.case.observed_at in dates]):
        return set()
    ids, names = list(waiting), feature_names(chain(waiting.values(), rows))
    linker = link(Records.of_samples(list(waiting.values()), names), Records.of_samples(rows, names))
    every_row = np.ones(len(rows), dtype=np.bool_)
    linker.pair_values(linker.shared_columns(every_row), every_row, Evidence.EQUAL)
    return {ids[old] for old in linker.pairs[0]}


def _evidence_needed(linker: Linker, is_nearly_all: bool, answer: Alike | None) -> Evidence:
    """The least that makes a pair of equal rows sure. Short of that, a steward can be asked."""
    old, new = linker.pairs
    reference, rows = linker.reference.take(old), linker.rows.take(new)
    if answer is None and np.array_equal(reference.outcomes, rows.outcomes):
        # A file that equals the whole memory and adds nothing to it is a retry, however short it is.
        is_all = not (linker.is_free_reference.any() or linker.is_free_row.any())
        adds = (
            rows.patients[reference.patients == ABSENT].any() or rows.times[reference.times == ABSENT].any()
        )
        if is_all and not adds:
            return Evidence.EQUAL
    # Where most rows share their values with others, a copy does not tell which one a correction is for.
    elif 2 * len(np.unique(rows.keys)) <= len(rows):
        return Evidence.IDENTIFIED
    return Evidence.COPY if is_nearly_all else Evidence.IDENTIFIED


def _pair_mistaken_rows(linker: Linker, repeats_the_memory: bool) -> None:
    """Pairs rows that may be remembered with another identifier, date or value, or with other columns."""
    patients = linker.rows.patients
    is_new_patient = (patients == ABSENT) | ~np.isin(patients, linker.reference.patients)
    if repeats_the_memory:
        linker.pair_near_copies()
        linker.pair_patients(np.zeros(len(linker.rows.cells), dtype=np.bool_), ~is_new_patient)
    linker.ignore_identifiers()
    columns = linker.shared_columns(np.ones(len(linker.rows), dtype=np.bool_))
    linker.pair_values(columns, is_new_patient, Evidence.OVERLAP)
    # Patients who come again have their earlier values, and that is no mistake unless those are rare.
    linker.pair_values(columns, ~is_new_patient, Evidence.IDENTIFIED)
