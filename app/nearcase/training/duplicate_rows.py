"""Rows that were pasted in twice. Split across folds, they would let a model be judged on what it learnt."""

from dataclasses import replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.linkage.cohorts import SYNTHETIC_ID_PREFIX, duplicate_groups
from nearcase.domain.scores.prediction import Notice


def join_copies(cohort: Cohort) -> tuple[Cohort, tuple[Notice, ...]]:
    """The cohort with equal, detailed, unidentified rows as one patient, and a note if there are any."""
    groups = duplicate_groups(cohort)
    is_copied = np.bincount(groups) > 1
    patient_ids = tuple(
        f"{SYNTHETIC_ID_PREFIX}{first}" if patient is None and is_copied[first] else patient
        for patient, first in zip(cohort.patient_ids, groups, strict=True)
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
        if patient and patient.startswith(SYNTHETIC_ID_PREFIX) and joined.groups[row] != row
    ]
