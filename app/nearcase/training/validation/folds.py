"""Dividing a cohort so that no patient is judged by a model that saw them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from joblib import Parallel, cpu_count, delayed
from numpy.typing import NDArray
from sklearn.model_selection import KFold, StratifiedKFold

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Spec, TaskKind
from nearcase.kernels.arrays import Bools, Ints

Result = TypeVar("Result")
Element = TypeVar("Element", bound=np.generic)
# Is told the share of the work that is done, from 0 to 1.
Progress = Callable[[float], None]

FOLDS = 5


@dataclass(frozen=True, eq=False)
class Fold:
    """Positions in a cohort."""

    train: Ints
    test: Ints


def patients_in(cohort: Cohort, among: Bools | Ints | None = None) -> int:
    return len(np.unique(cohort.groups if among is None else cohort.groups[among]))


def make_folds(spec: Spec, cohort: Cohort, count: int = FOLDS, seed: int = 0) -> list[Fold]:
    """Folds that test every row once, keep a patient's visits together, and share out each class."""
    patients = patients_in(cohort)
    if patients < count:
        raise InvalidInput(
            f"Validation needs at least {count} patients, and the table has {patients}. "
            "Check that patient_id tells patients apart."
        )
    if patients < len(cohort):
        fold_of_row = _deal_patients(spec, cohort, seed) % count
        return [leaving_out(cohort, fold_of_row == fold) for fold in range(count)]
    splitter = KFold if spec.outcome.task is TaskKind.NUMBER else StratifiedKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = splitter(count, shuffle=True, random_state=seed).split(cohort.rows, cohort.outcomes)
        return [Fold(train, test) for train, test in splits]


def _deal_patients(spec: Spec, cohort: Cohort, seed: int) -> Ints:
    """Each row's patient's place in an order that has like patients side by side, to be dealt in turn.

    StratifiedGroupKFold does this job too, but takes ten seconds over 50,000 patients.
    """
    patients = np.unique(cohort.groups, return_inverse=True)[1]
    visits = np.bincount(patients)
    keys = [np.random.default_rng(seed).permutation(len(visits)), visits]
    if spec.outcome.task is not TaskKind.NUMBER:
        classes, sizes = np.unique(cohort.outcomes, return_counts=True)
        # The last key counts most, and it is the rarest class's.
        keys += [np.bincount(patients, cohort.outcomes == each) for each in classes[np.argsort(-sizes)]]
    return np.argsort(np.lexsort(keys))[patients]


def leaving_out(cohort: Cohort, among: Bools) -> Fold:
    """Tests these rows, and trains on none of their patients, even those also seen elsewhere."""
    return Fold(np.flatnonzero(~np.isin(cohort.groups, cohort.groups[among])), np.flatnonzero(among))


def in_row_order(folds: Sequence[Fold], parts: Sequence[NDArray[Element]]) -> NDArray[Element]:
    """Joins what was predicted for each fold's test rows."""
    return np.concatenate(parts)[np.argsort(np.concatenate([fold.test for fold in folds]))]


def in_parallel(jobs: Sequence[Callable[[], Result]], progress: Progress | None) -> list[Result]:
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
