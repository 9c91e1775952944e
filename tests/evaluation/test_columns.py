from dataclasses import replace

import numpy as np
import pytest

from nearcase.domain.cases.cohort import Cohort
from nearcase.evaluation.monitoring.column_comparison import ColumnSummary, compare_columns
from tests.support.streams import AGE, CHOLESTEROL, SMOKER, SPEC, WARD, patients

TRAINING = patients(800)


def marked(site, reference=TRAINING):
    columns = compare_columns(SPEC, reference, site)
    return {(each.feature, "values") for each in columns if each.values_differ} | {
        (each.feature, "missing") for each in columns if each.missingness_differs
    }


def test_a_column_is_summarised_over_the_rows_that_have_it():
    site = patients(12, seed=1)
    site.rows[:, AGE] = [*range(1, 11), np.nan, np.nan]
    site.rows[:, WARD] = [0] * 9 + [2] * 3
    age, _, _, ward = compare_columns(SPEC, TRAINING, site)
    assert (age.site.missing_share, age.site.mean, age.site.sd) == pytest.approx((1 / 6, 5.5, 3.02765))
    assert ward.site.shares == {"east": 0.75, "west": 0, "north": 0.25}


def test_no_figure_rests_on_under_ten_patients():
    site = patients(30, seed=1)
    site.rows[9:, AGE] = np.nan
    assert compare_columns(SPEC, TRAINING, site)[AGE].site == ColumnSummary(missing_share=pytest.approx(0.7))
    three_patients = replace(site, patient_ids=("a", "b", "c") * 10)
    assert all(each.site == ColumnSummary() for each in compare_columns(SPEC, TRAINING, three_patients))


def test_like_patients_are_not_marked():
    assert not any(marked(patients(80, seed)) for seed in range(1, 50))


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        (AGE, 80, ("age", "values")),
        (SMOKER, 1, ("smoker", "values")),
        (WARD, 2, ("ward", "values")),
        (CHOLESTEROL, np.nan, ("cholesterol", "missing")),
    ],
)
def test_the_one_column_that_differs_is_marked(column, value, expected):
    site = patients(80, seed=1)
    site.rows[:48, column] = value
    assert marked(site) == {expected}


def test_a_small_difference_is_not_marked_however_many_rows_show_it():
    assert not marked(patients(20_000, seed=1, age=62), patients(20_000))


def test_visits_of_a_few_patients_count_as_those_few():
    twelve = patients(12, seed=1, age=65)
    visits = Cohort(
        np.repeat(twelve.rows, 40, axis=0), np.zeros(480), tuple(np.repeat(list("abcdefghijkl"), 40))
    )
    assert not marked(visits)
    assert marked(replace(visits, patient_ids=(None,) * 480))
