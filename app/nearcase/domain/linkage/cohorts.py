"""Which rows of encoded cohorts are one patient's, so that they are held out together."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.linkage.chance import identifies_alone
from nearcase.domain.linkage.linker import Evidence, link
from nearcase.domain.linkage.records import Positions, Records

# Starts an identifier that stands in for a missing one. None that is read holds a control character.
SYNTHETIC_ID_PREFIX = "\0"


def duplicate_groups(cohort: Cohort) -> Positions:
    """For each row, the first that it is an exact copy of, or else its own position. Shape (rows,).

    Rows are copies where their values and outcomes are equal, and identify a patient.
    """
    records = Records.of_cohort(replace(cohort, rows=cohort.table, far_ends=None))
    groups = np.arange(len(cohort))
    _, first, inverse = np.unique(records.keys, return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[inverse] != groups)
    copies = repeats[identifies_alone(records.take(repeats), records)]
    groups[copies] = first[inverse[copies]]
    return groups


def find_copies(reference: Cohort, cohort: Cohort) -> Positions:
    """For each row, the reference row that it is likely a copy of, or UNPAIRED. Shape (rows,).

    Where more rows are equal than chance explains, all count: holding out a stranger flatters no model.
    """
    linker = link(Records.of_cohort(reference), Records.of_cohort(cohort))
    every_row = np.ones(len(cohort), dtype=np.bool_)
    linker.pair_values(linker.shared_columns(every_row), every_row, Evidence.OVERLAP)
    return linker.partners


def holdout_keys(cohort: Cohort) -> list[Hashable]:
    """For each row, what the rows to hold out with it share: its identifier, or else its values.

    Equal rows may be one patient's, and holding out a stranger too flatters no model.
    """
    keys = Records.of_cohort(cohort).keys.tolist()
    return [patient_id or key for patient_id, key in zip(cohort.patient_ids, keys, strict=True)]


def share_identifiers(first: Cohort, second: Cohort) -> tuple[Cohort, Cohort]:
    """Both cohorts, in which linked rows have the same `holdout_keys`."""
    linker = link(Records.of_cohort(first), Records.of_cohort(second))
    first_ids, second_ids = list(first.patient_ids), list(second.patient_ids)
    for old, new in zip(*linker.pairs, strict=True):
        made_up = (
            None if linker.reference.keys[old] == linker.rows.keys[new] else f"{SYNTHETIC_ID_PREFIX}{old}"
        )
        first_ids[old] = second_ids[new] = first_ids[old] or second_ids[new] or made_up
    return replace(first, patient_ids=tuple(first_ids)), replace(second, patient_ids=tuple(second_ids))
