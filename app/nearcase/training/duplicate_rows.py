"""Rows that were pasted in twice. Split across folds, they would let a model be judged on what it learnt."""

from dataclasses import replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.scores.prediction import Notice

# Rows of a few flags are equal by chance, and those are different patients.
MOST_EXPECTED_BY_CHANCE = 1e-3
# No identifier that is read from a table holds a control character.
_COPY = "\0"


def join_copies(cohort: Cohort) -> tuple[Cohort, tuple[Notice, ...]]:
    """The cohort with equal, detailed, unidentified rows as one patient, and a note if there are any."""
    table = np.nan_to_num(cohort.table, nan=np.inf)
    distinct, original, counts = np.unique(table, axis=0, return_inverse=True, return_counts=True)
    log_expected = np.full(len(distinct), np.log(len(distinct)))
    for column in distinct.T:
        _, value, alike = np.unique(column, return_inverse=True, return_counts=True)
        log_expected += np.log(alike[value] / len(distinct))
    is_copied = (counts > 1) & (log_expected < np.log(MOST_EXPECTED_BY_CHANCE))
    patient_ids = tuple(
        f"{_COPY}{first}" if patient is None and is_copied[first] else patient
        for patient, first in zip(cohort.patient_ids, original, strict=True)
    )
    if patient_ids == cohort.patient_ids:
        return cohort, ()
    note = Notice(
        "copied_rows",
        "Some rows are exact copies of others. A row and its copies are treated as one patient, so that "
        "none vouches for another. `nearcase review` lists them.",
    )
    return replace(cohort, patient_ids=patient_ids), (note,)


def later_copies(joined: Cohort) -> list[int]:
    """The rows that `join_copies` joined to an earlier one."""
    return [
        row
        for row, patient in enumerate(joined.patient_ids)
        if patient and patient.startswith(_COPY) and joined.groups[row] != row
    ]
