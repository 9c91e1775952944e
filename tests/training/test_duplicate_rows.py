from dataclasses import replace

import numpy as np
import pytest

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import TaskKind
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


def imputed(values, random):
    return np.where(random.random(len(values)) < 0.1, random.permutation(values), values)


def jittered(values, random):
    return values + random.normal(0, 0.02 * values.std(), len(values))


@pytest.mark.parametrize("task", TaskKind)
@pytest.mark.parametrize("change", [imputed, jittered])
def test_near_copies_are_one_patient_whatever_their_identifiers(task, change):
    random, cohort = np.random.default_rng(1), made_up(150, task)[1]
    assert join_copies(cohort)[1] == ()
    patients = random.permutation(np.tile(np.arange(150), 3))
    copies = cohort.take(patients)
    rows = np.column_stack([copies.rows, random.integers(3, size=450)])
    rows[:, 1:3] = np.column_stack([change(each, random) for each in rows.T[1:3]])

    groups = join_copies(replace(copies, rows=rows, patient_ids=tuple(map(str, range(450)))))[0].groups

    assert np.mean([len(set(groups[patients == each])) == 1 for each in range(150)]) > 0.95
    assert len(set(groups)) > 135
