from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nearcase
from nearcase.domain.spec import TaskKind
from nearcase.training.fit_checks import wrong_level
from nearcase.training.recipes.options import TrainingOptions
from tests.support.cohorts import made_up, made_up_bundle
from tests.support.inspection import ROWS, clean, inspected

OUTCOME = clean()["outcome"]
LATER = np.random.default_rng(0).normal(2 * OUTCOME).argsort().argsort()


@pytest.mark.parametrize(
    ("header", "cells", "role"),
    [
        ("v1", 44_000 + LATER // 2, "a date"),
        ("chart_key", 100 + 53 * LATER, "an identifier"),
        ("relapsed", 1 * (LATER > ROWS / 2), "another outcome"),
    ],
)
def test_a_model_that_rests_on_a_suspect_column_is_a_question_with_no_proposal(header, cells, role):
    found = inspected(clean(**{header: cells}))
    assert found.undecided == {header}
    assert f"is this {role}?" in found.questions[header]


@pytest.mark.parametrize(
    ("header", "cells"),
    [("v1", 44_000 + np.arange(ROWS) * 7 % 300), ("prior_relapse", 1 * (LATER > ROWS / 2))],
)
def test_a_suspect_that_hardly_counts_or_an_earlier_event_is_no_question(header, cells):
    assert inspected(clean(**{header: cells})).questions == {}


def test_the_final_fit_is_checked_without_validation(monkeypatch):
    # As where the small fits miss what the chosen recipe finds.
    monkeypatch.setattr("nearcase.training.from_table.screen_suspects", lambda *arguments: None)
    with pytest.raises(nearcase.OpenQuestions, match="is this a date"):
        nearcase.train(
            pd.DataFrame(clean(v1=44_000 + LATER // 2)), "outcome", recipe="regression", validate=False
        )


@pytest.mark.parametrize("task", TaskKind)
def test_a_model_whose_level_disagrees_with_its_rows_is_a_question(task):
    bundle, cohort = made_up_bundle("regression", task), made_up(300, task)[1]
    assert list(wrong_level(bundle, cohort, TrainingOptions())) == []
    ensemble = bundle.model.ensemble
    shift = np.zeros_like(ensemble.intercept)
    shift[-1] = 10 if task is TaskKind.NUMBER else 2
    model = replace(bundle.model, ensemble=replace(ensemble, intercept=ensemble.intercept + shift))
    [question] = wrong_level(replace(bundle, model=model), cohort, TrainingOptions())
    assert (question.code, question.proposal) == ("level", None)
