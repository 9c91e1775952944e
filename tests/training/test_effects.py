from dataclasses import replace

import numpy as np
import pytest

from nearcase.domain.spec import TaskKind
from nearcase.training.effects import feature_effects
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from tests.support.cohorts import RECIPES_AND_TASKS, made_up, made_up_bundle, numbers_only


def effects_of(spec, cohort):
    fitted = fit(spec, cohort, TrainingOptions(Recipe.GRNN))
    return {each.feature: each for each in feature_effects(fitted.spec, fitted.model, cohort)}


@pytest.mark.parametrize(("recipe", "task"), RECIPES_AND_TASKS)
def test_the_true_causes_matter_more_than_what_does_nothing_and_raise_the_score(recipe, task):
    bundle = made_up_bundle(recipe, task)
    effects = {e.feature: e for e in feature_effects(bundle.spec, bundle.model, bundle.model.training)}
    for cause in (effects["age"], effects["glucose"]):
        assert cause.importance > effects["weight"].importance
        assert cause.points[0].changes[-1] < 0 < cause.points[-1].changes[-1]


def test_an_effect_has_its_true_shape_and_size():
    rows = np.random.default_rng(0).uniform(-3, 3, (400, 2))
    spec, cohort = numbers_only(rows, rows[:, 0] ** 2)
    effects = effects_of(replace(spec, outcome=made_up(1, TaskKind.NUMBER)[0].outcome), cohort)
    squares = np.array([point.value for point in effects["x0"].points]) ** 2
    truth = squares - squares.mean()
    assert [point.changes[0] for point in effects["x0"].points] == pytest.approx(truth, abs=0.3)
    assert [each.importance for each in effects.values()] == pytest.approx([np.abs(truth).mean(), 0], abs=0.2)


def test_no_point_stands_for_under_ten_patients_however_many_visits_they_made():
    spec, cohort = made_up(200)
    rows = cohort.rows.copy()
    # Nine patients, with five visits each, are the only smokers and the only ones weighed.
    rows[:, 4], rows[45:, 2] = np.arange(200) < 45, np.nan
    patients = tuple(f"p{row // 5}" for row in range(200))
    effects = effects_of(spec, replace(cohort, rows=rows, patient_ids=patients))
    assert [point.label for point in effects["smoker"].points] == ["no"]
    assert effects["weight"].points == ()


def test_a_number_that_is_mostly_at_its_top_and_an_informative_absence_have_effects():
    random = np.random.default_rng(0)
    rows = np.column_stack([np.minimum(random.uniform(0, 100, 400), 12), random.normal(size=400)])
    rows[::3, 1], rows[0, 0] = np.nan, 15
    spec, cohort = numbers_only(
        rows, random.random(400) < 0.1 + 0.4 * (rows[:, 0] < 12) + 0.4 * np.isnan(rows[:, 1])
    )
    features = (spec.features[0], replace(spec.features[1], informative_absence=True))
    effects = effects_of(replace(spec, features=features), cohort)
    assert effects["x0"].points[0].changes[0] > 0.1
    assert effects["x0"].points[-1].value == 12
    assert (effects["x1"].points[-1].label, effects["x1"].points[-1].changes[0] > 0.1) == ("missing", True)
