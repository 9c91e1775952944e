from dataclasses import replace

import numpy as np
import pytest

from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Direction, TaskKind
from nearcase.training.fitting.fit import fit
from nearcase.training.fitting.selection import select_features
from nearcase.training.recipes.options import Recipe, TrainingOptions
from tests.support.cohorts import made_up

BETTER, WORSE = Direction.HIGHER_IS_BETTER, Direction.HIGHER_IS_WORSE


def changed(spec, **changes):
    return replace(
        spec, features=tuple(replace(each, **changes.get(each.name, {})) for each in spec.features)
    )


def left_out(spec, cohort, drop_correlated=False):
    spec, notes = select_features(spec, cohort, drop_correlated)
    names = [feature.name for feature in spec.features if not feature.used]
    return {name: note.code for name in names for note in notes if note.message.startswith(f'"{name}"')}


@pytest.mark.parametrize("task", TaskKind)
def test_a_feature_that_clearly_runs_against_its_direction_is_left_out(task):
    spec, cohort = made_up(300, task)
    spec = replace(spec, outcome=replace(spec.outcome, direction=WORSE))
    spec = changed(spec, age={"direction": WORSE}, glucose={"direction": BETTER}, weight={"direction": WORSE})

    assert left_out(spec, cohort) == {"glucose": "against_direction"}
    assert left_out(changed(spec, glucose={"keep": True}), cohort) == {}


def test_a_number_for_which_higher_is_better_turns_the_directions_round():
    spec, cohort = made_up(300, TaskKind.NUMBER)
    spec = changed(spec, age={"direction": WORSE}, glucose={"direction": BETTER})

    assert left_out(spec, cohort) == {}
    assert list(left_out(replace(spec, outcome=replace(spec.outcome, direction=BETTER)), cohort)) == ["age"]


def test_a_feature_that_is_left_out_stays_in_the_spec_and_moves_no_score():
    spec, cohort = made_up(200)

    fitted = fit(changed(spec, glucose={"direction": BETTER}), cohort, TrainingOptions(Recipe.GRNN))

    assert list(fitted.spec.by_name) == list(spec.by_name)
    doubled = cohort.rows * [1, 2, 1, 1, 1, 1]
    assert (fitted.model.predict(EncodedCases(doubled)).values == fitted.model.predict(cohort).values).all()


@pytest.mark.parametrize(
    ("kept", "expected"), [([], ["waist"]), (["waist"], ["weight"]), (["waist", "weight"], [])]
)
def test_one_of_a_correlated_pair_goes_but_never_a_kept_one(kept, expected):
    spec, cohort = made_up(100)
    cohort.rows[:, 3] = 200 - cohort.rows[:, 2] + cohort.rows[:, 4]
    spec = changed(spec, **{name: {"keep": True} for name in kept})

    assert left_out(spec, cohort, drop_correlated=True) == dict.fromkeys(expected, "correlated")
    assert left_out(spec, cohort) == {}


def test_constant_empty_and_hardly_recorded_columns_are_left_out():
    spec, cohort = made_up(100)
    cohort.rows[:, 0], cohort.rows[:, 2], cohort.rows[4:, 3] = 50, np.nan, np.nan

    expected = {"age": "constant_column", "weight": "constant_column", "waist": "rarely_recorded"}
    assert left_out(spec, cohort) == expected


def test_a_table_with_no_varying_column_is_refused():
    spec, cohort = made_up(100)

    with pytest.raises(InvalidInput, match="No feature is left"):
        select_features(spec, replace(cohort, rows=cohort.rows * 0), drop_correlated=False)


@pytest.mark.parametrize(("gaps", "fewest"), [(0, 3), (2, 3), (4, 2), (6, 1)])
def test_a_case_needs_half_of_the_features_or_as_many_as_the_sparsest_training_row(gaps, fewest):
    spec, cohort = made_up(100)
    cohort.rows[0, :gaps] = np.nan

    assert select_features(spec, cohort, drop_correlated=False)[0].fewest_features == fewest
