"""Which remembered row a sent one is. A row by itself must be sure; the rest follows from the whole file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from nearcase.domain.cases.case import Sample
from nearcase.domain.linkage.chance import share_of
from nearcase.domain.linkage.linker import UNPAIRED, Evidence, Linker, link
from nearcase.domain.linkage.pairing import pair_equal
from nearcase.domain.linkage.records import ABSENT, GAP, Mask, Positions, Records, feature_names

# A column is compared by itself where both files have it in this share of their rows.
_FILLED = 0.9
# Fewer known patients with other values have come again, and are no copy of an upload.
_FEWEST_PATIENTS = 10
# Bounds on the work: the sets of such columns that are tried, and the rows whose nearest is sought.
_COLUMN_SETS, _NEAREST_SOUGHT = 8, 1000


class Resent(NamedTuple):
    """Pairs give, by the position of a sent row, the id of a remembered one."""

    sure: dict[int, int]
    # Those that only the whole file suggests.
    likely: dict[int, int]
    # The earlier uploads that the file mostly is, the closest first.
    uploads: list[int]


def find_resent(
    remembered: Mapping[int, Sample],
    upload_of: Mapping[int, int],
    sent: Sequence[Sample],
    known: Mapping[int, Sequence[int]],
    replaces: int | None,
    are_strangers: bool,
) -> Resent:
    """The pairs beyond those `known`. With `are_strangers`, only a row's own values can make it sure."""
    is_a_file, taken = any(one.score_id is None for one in sent), set(chain.from_iterable(known.values()))
    held, ids = list(remembered.values()), np.array(list(remembered))
    # Two scores are two visits, and a score too many must be retracted.
    is_free = [key not in taken and (is_a_file or not one.score_id) for key, one in remembered.items()]
    uploads, sizes = np.array([upload_of[key] for key in remembered]), Counter(map(upload_of.get, remembered))

    def mostly(pairs: Mapping[int, int]) -> list[int]:
        shared = Counter(upload_of[key] for key in (*taken, *pairs.values())).most_common()
        return [upload for upload, count in shared if 2 * count > min(len(sent), sizes[upload])]

    def pairs(rows: Mask) -> dict[int, int]:
        rows = rows & (linker.partners != UNPAIRED)
        return dict(zip(np.flatnonzero(rows).tolist(), ids[linker.partners[rows]].tolist(), strict=True))

    if not any(is_free) or len(known) == len(sent):
        return Resent({}, {}, mostly({}))
    names, every_row = feature_names(chain(held, sent)), np.ones(len(sent), dtype=np.bool_)
    old, new = Records.of_samples(held, names), Records.of_samples(sent, names)
    linker, every_column = Linker(old, new), np.ones(len(names), dtype=np.bool_)
    linker.is_free_reference[:], linker.is_free_row[list(known)] = is_free, False
    linker.pair_patients(every_column, every_row)
    # A file of common values may be a retry only if the memory has every row of it.
    equal, _ = pair_equal(old.keys + old.outcomes, new.keys + new.outcomes)
    could_be_retry = len(equal) == len(sent) and (is_a_file or len(sent) == len(held))
    linker.pair_values(every_column, every_row, Evidence.EQUAL if could_be_retry else Evidence.COPY)
    is_all = not (linker.is_free_reference.any() or linker.is_free_row.any())
    # Among rows that share their values, a copy does not tell whose outcome is corrected.
    is_clear = (old.outcomes[linker.partners] == new.outcomes) | (share_of(new.keys, new.keys) < 2 / len(new))
    is_copy = is_clear & ((linker.evidence == Evidence.COPY) | is_all) & (not are_strangers)
    is_sure = ((linker.evidence == Evidence.IDENTIFIED) | is_copy) & (linker.partners != UNPAIRED)

    _pair_edited_rows(linker, uploads, is_a_file)
    matched = mostly(pairs(every_row))
    is_mostly_known = 2 * (len(sent) - linker.is_free_row.sum()) > len(sent)
    is_candidate = np.isin(uploads, [*matched, *filter(None, [replaces])])
    _pair_nearest(linker, old, new, np.flatnonzero(linker.is_free_reference & is_candidate))
    is_likely = ~is_sure & (is_candidate[linker.partners] | is_mostly_known)
    return Resent(pairs(is_sure), pairs(is_likely), matched)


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


def _pair_edited_rows(linker: Linker, uploads: Positions, is_a_file: bool) -> None:
    """Pairs rows that may be remembered with another identifier or date, or with whole columns edited."""
    old, new = linker.reference, linker.rows
    is_known = (new.patients != ABSENT) & np.isin(new.patients, old.patients)
    if is_a_file and is_known.sum() >= _FEWEST_PATIENTS:
        linker.pair_patients(np.zeros(len(new.cells), dtype=np.bool_), is_known)
    linker.ignore_identifiers()
    is_filled, in_file = old.cells != GAP, (new.cells != GAP).mean(axis=1) >= _FILLED
    latest = np.unique(uploads)[::-1][: _COLUMN_SETS**2]
    filled = dict.fromkeys(
        tuple(in_file & (is_filled[:, uploads == one].mean(axis=1) >= _FILLED)) for one in latest
    )
    for columns in filter(any, [(True,) * len(new.cells), *filled][: _COLUMN_SETS + 1]):
        linker.pair_values(np.array(columns), ~is_known, Evidence.OVERLAP)
        # Patients who come again have their earlier values, and that is no mistake unless those are rare.
        linker.pair_values(np.array(columns), is_known, Evidence.IDENTIFIED)
    linker.pair_near_copies()


def _pair_nearest(linker: Linker, old: Records, new: Records, candidates: Positions) -> None:
    """Pairs each free row with the candidate from which it differs least, if that is in a few cells."""
    among, found = old.take(candidates), []
    for row in np.flatnonzero(linker.is_free_row)[: _NEAREST_SOUGHT if len(candidates) else 0]:
        fields = (among.patients, new.patients[row]), (among.times, new.times[row])
        patient, time = ((theirs != own) & (theirs != ABSENT) & (own != ABSENT) for theirs, own in fields)
        edits = np.where(
            patient & time, np.inf, (among.cells != new.cells[:, [row]]).sum(axis=0) + patient + time
        )
        found.append((edits.min(), row, candidates[edits.argmin()]))
    for count, row, nearest in sorted(found):
        if count <= max(2, len(new.cells) // 4) and linker.is_free_reference[nearest]:
            linker.partners[row], linker.is_free_reference[nearest] = nearest, False
