from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import TaskKind
from nearcase.kernels.folds import in_row_order
from nearcase.training.validation.folds import make_folds, make_holdout_fold, run_in_parallel
from tests.support.cohorts import made_up


def with_visits(cohort, patients):
    return replace(cohort, patient_ids=tuple(str(row % patients) for row in range(len(cohort))))


@pytest.mark.parametrize("task", TaskKind)
def test_every_row_is_tested_once_and_no_patient_is_on_both_sides(task):
    _, cohort = made_up(120, task)

    folds = make_folds(with_visits(cohort, 30))

    assert list(in_row_order(folds, [fold.test for fold in folds])) == list(range(120))
    assert all(set(fold.train % 30).isdisjoint(fold.test % 30) for fold in folds)


def test_patients_with_a_rare_event_are_shared_out_evenly():
    _, cohort = made_up(300)
    cohort = replace(with_visits(cohort, 100), outcomes=(np.arange(300) < 10).astype(float))

    folds = make_folds(cohort)

    assert [(len(fold.test), cohort.outcomes[fold.test].sum()) for fold in folds] == [(60, 2)] * 5


def test_leaving_a_site_out_leaves_out_its_patients_visits_elsewhere():
    fold = make_holdout_fold(with_visits(made_up(8)[1], 4), np.arange(8) < 2)

    assert (list(fold.test), list(fold.train)) == ([0, 1], [2, 3, 6, 7])


def test_fewer_patients_than_folds_are_refused():
    _, cohort = made_up(100)

    with pytest.raises(InvalidInput, match="at least 5 patients"):
        make_folds(with_visits(cohort, 3))


def test_parallel_jobs_come_back_in_order_with_progress():
    done = []

    assert run_in_parallel([partial(pow, 2, power) for power in range(4)], done.append) == [1, 2, 4, 8]
    assert done == [0, 0.25, 0.5, 0.75, 1]
