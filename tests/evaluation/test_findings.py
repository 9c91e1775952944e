from dataclasses import replace

import pytest
from joblib import parallel_config

from nearcase.domain.spec import TaskKind
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.evaluation.findings import sample_size_findings, training_findings
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.train import estimate_sample_size
from nearcase.training.validation.cross_validation import ValidationPlan, fit_and_validate
from tests.support.cohorts import made_up

OPTIONS = TrainingOptions(Recipe.GRNN)


@pytest.mark.parametrize(
    ("task", "factor", "fault"),
    [
        (TaskKind.TWO_CLASSES, 0.7, "risks are too low"),
        (TaskKind.TIME_TO_EVENT, 0.6, "risks are too low"),
        (TaskKind.NUMBER, 1.05, "predictions are too high"),
    ],
)
def test_a_model_that_beats_the_baseline_is_not_praised_when_its_level_is_off(task, factor, fault):
    spec, cohort = made_up(300, task)
    with parallel_config(backend="sequential"):
        _, validation, held_out = fit_and_validate(spec, cohort, OPTIONS, ValidationPlan(2))

    def notes(predicted):
        rival = replace(held_out, predicted=held_out.predicted[::-1] * factor**2)
        overall = evaluator_for(spec.outcome).contrast(replace(held_out, predicted=predicted), rival)
        assert overall.error_difference.high < 0
        return {
            n.code: n.message
            for n in training_findings(replace(validation, overall=overall), is_regression=False)
        }

    right, off = notes(held_out.predicted), notes(held_out.predicted * factor)
    assert ("better_than_baseline" in right, "level_is_off" in right) == (True, False)
    assert ("better_than_baseline" in off, fault in off["level_is_off"]) == (False, True)


@pytest.mark.parametrize("task", TaskKind)
@pytest.mark.parametrize(("rows", "is_small"), [(150, True), (3000, False)])
def test_the_patients_are_weighed_against_the_columns(task, rows, is_small):
    spec, cohort = made_up(rows, task)
    size = estimate_sample_size(spec, cohort, None)
    codes = {note.code for note in sample_size_findings(spec, cohort, size)}
    # Four numbers, a flag, and a category of three.
    assert (size.columns, "too_few_for_the_columns" in codes) == (7, is_small)
