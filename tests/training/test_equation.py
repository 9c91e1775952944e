from dataclasses import replace

import numpy as np
import pytest

from nearcase.bundle.archive import dump_bundle, load_bundle
from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.spec import Category, Spec, TaskKind, TierCutoffs
from nearcase.specs.equation import read_equation_spec
from nearcase.training.equation import equation_parts, equation_spec
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.train import train_model
from tests.support.cohorts import made_up, made_up_bundle
from tests.support.tables import refusal


def awkward(spec: Spec) -> Spec:
    """With names that no formula can hold, and tiers of its own."""
    age, glucose, *others, pain = spec.features
    pain = replace(pain, categories=(Category("1–4"), Category('it\'s "bad"'), Category("none")))
    features = replace(age, name="age.at visit"), replace(glucose, name="glucose (2 h)"), *others, pain
    return replace(spec, features=features, tiers=TierCutoffs(0.05, 0.2))


@pytest.mark.parametrize(
    ("task", "classes", "prevalence"),
    [
        (TaskKind.TWO_CLASSES, 2, None),
        (TaskKind.TWO_CLASSES, 2, 0.05),
        (TaskKind.TIME_TO_EVENT, 2, None),
        (TaskKind.TIME_TO_EVENT, 3, None),
    ],
)
def test_a_regressions_equation_scores_as_the_model_does(task, classes, prevalence):
    spec, cohort = made_up(300, task)
    spec = replace(awkward(spec), outcome=replace(spec.outcome, classes=spec.outcome.classes[:classes]))
    cohort = replace(cohort, outcomes=cohort.outcomes % classes)
    trained = train_model("m", spec, cohort, TrainingOptions(Recipe.REGRESSION, prevalence), None)
    model = load_bundle(dump_bundle(trained.bundle))

    equation = Bundle.of_equation("e", read_equation_spec(equation_spec(model).encode()))

    cases = made_up(200, task, seed=1)[1]
    assert equation.model.predict(cases).values == pytest.approx(model.model.predict(cases).values, abs=1e-5)
    assert equation.spec.tiers == TierCutoffs(0.05, 0.2)
    assert all(feature.required for feature in equation.spec.features)
    assert trained.card.learnt.equation["risk"] == equation.spec.equation.risk


def test_a_numbers_equation_starts_with_its_intercept():
    bundle = made_up_bundle("regression", TaskKind.NUMBER)
    intercept = float(equation_parts(bundle.spec, bundle.model)["value"].splitlines()[0])
    commonest = np.bincount(bundle.model.rows[:, -1].astype(int)).argmax()
    zeros = EncodedCases(np.array([[0.0, 0, 0, 0, 0, commonest]]))
    assert intercept == pytest.approx(bundle.model.predict(zeros).values[0])


def test_another_recipe_has_no_equation():
    assert "Only the regression" in refusal(equation_spec, made_up_bundle("grnn")).message
