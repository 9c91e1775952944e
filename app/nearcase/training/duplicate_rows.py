"""Copies of a patient's row. Split across folds, they would let a model be judged on what it learnt."""

from dataclasses import replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.linkage.cohorts import SYNTHETIC_ID_PREFIX
from nearcase.domain.linkage.near_copies import patient_groups
from nearcase.domain.scores.prediction import Notice


def join_copies(cohort: Cohort) -> tuple[Cohort, tuple[Notice, ...]]:
    """The cohort with a row and its copies as one patient, however they are named, and a note if any are."""
    groups = patient_groups(cohort)
    if np.array_equal(groups, cohort.groups):
        return cohort, ()
    is_joined = np.bincount(groups, groups != cohort.groups) > 0
    patient_ids = tuple(
        f"{SYNTHETIC_ID_PREFIX}{first}" if is_joined[first] else patient
        for patient, first in zip(cohort.patient_ids, groups, strict=True)
    )
    note = Notice(
        "copied_rows",
        "Some rows are copies of others, or nearly so. A row and its copies are treated as one patient, so "
        "that none is judged by a model that has seen another. `nearcase review` lists them.",
    )
    return replace(cohort, patient_ids=patient_ids), (note,)


def later_copies(cohort: Cohort, joined: Cohort) -> list[int]:
    """The rows that `join_copies` joined to an earlier patient."""
    return list(np.flatnonzero(joined.groups != cohort.groups).tolist())
