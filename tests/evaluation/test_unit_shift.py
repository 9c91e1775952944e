import numpy as np
import pytest

from nearcase.evaluation.monitoring.unit_shift import unit_shifts
from tests.support.streams import AGE, CHOLESTEROL, SPEC, patients

TRAINING = patients(800)


def scaled(column, factor, count=30, seed=1):
    site = patients(count, seed)
    site.rows[:, column] *= factor
    return site


def test_a_known_unit_is_named_with_the_header_that_declares_it():
    [problem] = unit_shifts(SPEC, scaled(CHOLESTEROL, 1 / 38.67), TRAINING)
    assert problem.field == "cholesterol"
    assert "times smaller" in problem.message
    assert '"cholesterol (mmol/L)"' in problem.message


@pytest.mark.parametrize("factor", [2.2, 12, 1 / 2.54, 0.001])
def test_a_column_without_a_unit_is_caught_by_its_size(factor):
    [problem] = unit_shifts(SPEC, scaled(AGE, factor), TRAINING)
    assert problem.field == "age"
    assert ("larger" if factor > 1 else "smaller") in problem.message


@pytest.mark.parametrize("age", [40, 88])
def test_much_younger_or_older_patients_are_not_another_unit(age):
    assert unit_shifts(SPEC, patients(200, seed=1, age=age), TRAINING) == []


def test_a_few_rows_are_caught_without_a_figure_that_gives_them_away():
    [problem] = unit_shifts(SPEC, scaled(AGE, 12, count=4), TRAINING)
    assert not any(character.isdigit() for character in problem.message)


def test_the_sites_own_rows_come_before_the_training_rows_where_they_have_the_column():
    in_months = scaled(AGE, 12, seed=2)
    assert unit_shifts(SPEC, scaled(AGE, 12), in_months, TRAINING) == []
    assert len(unit_shifts(SPEC, patients(30, seed=1), in_months, TRAINING)) == 1
    assert len(unit_shifts(SPEC, scaled(AGE, 12), scaled(AGE, np.nan, seed=2), TRAINING)) == 1


def test_a_count_that_is_a_step_higher_is_not_another_unit():
    training, site = patients(800), patients(80, seed=1)
    training.rows[:, AGE] = np.tile([0, 1, 1, 1, 1, 1, 1, 1, 1, 2], 80)
    site.rows[:, AGE] = np.tile([1, 2, 2, 3], 20)
    assert unit_shifts(SPEC, site, training) == []
