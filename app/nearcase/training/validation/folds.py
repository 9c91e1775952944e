"""A cohort's folds, and running a job for each."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from joblib import Parallel, cpu_count, delayed

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.kernels.arrays import Bools
from nearcase.kernels.folds import FOLDS, Fold, deal_folds

Result = TypeVar("Result")
# Is told the share of the work that is done, from 0 to 1.
Progress = Callable[[float], None]


def make_folds(cohort: Cohort, count: int = FOLDS, seed: int = 0) -> list[Fold]:
    """Folds that test every row once, keep a patient's visits together, and share out the outcomes."""
    patients = cohort.patients()
    if patients < count:
        raise InvalidInput(
            f"Validation needs at least {count} patients, and the table has {patients}. "
            "Check that patient_id tells patients apart."
        )
    return deal_folds(cohort.groups, cohort.outcomes, count, seed)


def make_holdout_fold(cohort: Cohort, among: Bools) -> Fold:
    """A fold that tests these rows, and trains on none of their patients, wherever else they were seen."""
    return Fold(np.flatnonzero(~np.isin(cohort.groups, cohort.groups[among])), np.flatnonzero(among))


def run_in_parallel(jobs: Sequence[Callable[[], Result]], progress: Progress | None) -> list[Result]:
    """The jobs' results, in order, from one process for each core."""
    # Workers leave soon after their last job, so that a server which trained a demo does not keep them.
    parallel = Parallel(min(len(jobs), cpu_count()), return_as="generator", idle_worker_timeout=10)
    report = progress or (lambda done: None)
    report(0.0)
    results = []
    for result in parallel(delayed(job)() for job in jobs):
        results.append(result)
        report(len(results) / len(jobs))
    return results
