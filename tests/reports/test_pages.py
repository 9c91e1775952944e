import re
from dataclasses import replace

import pytest
from joblib import parallel_config

from nearcase.domain.spec import TaskKind
from nearcase.reports.pages import training_report
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.train import train_model
from nearcase.training.validation.cross_validation import ValidationPlan
from tests.support.cohorts import made_up


@pytest.mark.parametrize(
    ("task", "recipe", "expected"),
    [
        (
            TaskKind.TWO_CLASSES,
            Recipe.TEXTBOOK,
            ["Sigma curve", "Decision curve", "Youden", "Calibration intercept"],
        ),
        (TaskKind.TWO_CLASSES, Recipe.CACC_FOREST, ["age up to"]),
        (TaskKind.SEVERAL_CLASSES, Recipe.GRNN, ["Kernel bandwidths", "critical", "any class but well"]),
        (TaskKind.NUMBER, Recipe.GRNN, ["conformal interval", "Linear regression"]),
    ],
)
def test_a_report_stands_alone_and_shows_its_tasks_evidence(task, recipe, expected):
    spec, cohort = made_up(120, task)
    plan = ValidationPlan(2, ["<b>", "west"] * 60 if task is TaskKind.NUMBER else ())
    with parallel_config(backend="sequential"):
        trained = train_model(
            "m", replace(spec, description="A <b> & c"), cohort, TrainingOptions(recipe), plan
        )

    report = training_report(trained.bundle, trained.card)

    assert [
        text for text in [*expected, "A &lt;b&gt; &amp; c", "Subgroups", "<svg"] if text not in report
    ] == []
    assert not re.search(r'<script|<link|src=|href="(?!#)|\b(None|nan|inf)\b', report)
