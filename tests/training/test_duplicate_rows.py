import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.training.duplicate_rows import join_copies
from tests.support.cohorts import made_up


def test_a_table_pasted_twice_has_each_patient_once():
    cohort = made_up(100)[1]
    cohort.rows[::3, 1] = np.nan

    joined, [note] = join_copies(cohort.take(np.tile(np.arange(100), 2)))

    assert list(joined.groups) == 2 * list(range(100))
    assert note.code == "copied_rows"


def test_rows_of_a_few_flags_are_equal_by_chance_and_stay_apart():
    flags = np.random.default_rng(0).integers(2, size=(300, 7)).astype(float)

    joined, notes = join_copies(Cohort(flags[:, 1:], flags[:, 0], (None,) * 300))

    assert (len(set(joined.groups)), notes) == (300, ())
