import re
from dataclasses import replace
from pathlib import Path

import pytest
from joblib import parallel_config

from nearcase.bundle.archive import load_bundle
from nearcase.domain.spec import TaskKind
from nearcase.evaluation.model_card import card_from_json
from nearcase.reports.card_words import without_commands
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
        (TaskKind.SEVERAL_CLASSES, Recipe.GRNN, ["critical", "any class but well"]),
        (TaskKind.NUMBER, Recipe.GRNN, ["conformal interval", "Linear regression"]),
        (
            TaskKind.TIME_TO_EVENT,
            Recipe.GRNN,
            ["Cox regression", "Decision curve", "Risk within 5 years", "Cumulative incidence by tier"],
        ),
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
    assert (
        report.index("The score rests on") < report.index("known when a patient") < report.index("Predicts")
    )
    assert ("Each feature's effect" in report, "Kernel bandwidths" in report) == (True, False)


def test_follow_up_is_counted_as_it_stood_at_the_horizon():
    spec, cohort = made_up(300, TaskKind.TIME_TO_EVENT)
    card = train_model("m", spec, cohort, TrainingOptions(Recipe.GRNN), None).card
    # Follow-up that is within days of five years counts as reaching them.
    censored, events, competing = ((cohort.outcomes[cohort.days < 1823] == each).sum() for each in range(3))
    assert list(card.data.rows_by_ending.values()) == [
        events,
        competing,
        (cohort.days >= 1823).sum(),
        censored,
    ]
    limits = " ".join(card.limits)
    assert (card.data.rows_by_class, "within 5 years" in limits, "--prevalence" in limits) == (
        {},
        True,
        False,
    )


def test_the_card_of_a_released_bundle_still_shows():
    bundle = load_bundle((Path(__file__).parents[1] / "releases/0.1.0/heart.nearcase").read_bytes())
    opening, _, rest = training_report(bundle, card_from_json(bundle.card)).partition("known when a patient")
    assert all((each.label or each.name) in opening for each in bundle.spec.features if each.used)
    assert "The training data" in rest
    assert "train again with --ignore" in rest


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("They are wrong: train again with --prevalence.", "They are wrong."),
        ("A rate of 5.00%, given with --prevalence.", "A rate of 5.00%."),
        ("It is 0.12. To serve a regression, train with --recipe regression.", "It is 0.12."),
        ("Some rows are copies. `nearcase review` lists them.", "Some rows are copies."),
        ("It was left out. To use it all the same, set keep = true in the spec.", "It was left out."),
    ],
)
def test_the_console_shows_a_stored_note_without_its_command(stored, shown):
    assert without_commands(stored) == shown
