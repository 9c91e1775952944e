"""Made-up patients whose true risk is known."""

from functools import cache

import numpy as np

from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Category, Feature, Kind, Outcome, Spec, TaskKind
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions

FEATURES = (
    Feature("age", Kind.NUMBER, minimum=0, maximum=120),
    Feature("glucose", Kind.NUMBER, minimum=0, maximum=2000),
    Feature("weight", Kind.NUMBER, minimum=0, maximum=400),
    Feature("waist", Kind.NUMBER, minimum=0, maximum=300),
    Feature("smoker", Kind.FLAG),
    Feature("pain", Kind.CATEGORY, categories=(Category("none"), Category("mild"), Category("severe"))),
)
OUTCOMES = {
    TaskKind.TWO_CLASSES: Outcome("outcome", TaskKind.TWO_CLASSES, classes=(Category("0"), Category("1"))),
    TaskKind.SEVERAL_CLASSES: Outcome(
        "outcome",
        TaskKind.SEVERAL_CLASSES,
        classes=(Category("well"), Category("ill"), Category("critical")),
        healthy_class="well",
    ),
    TaskKind.NUMBER: Outcome("outcome", TaskKind.NUMBER),
    TaskKind.TIME_TO_EVENT: Outcome(
        "outcome",
        TaskKind.TIME_TO_EVENT,
        classes=(Category("0"), Category("1"), Category("2")),
        horizon="5 years",
        time_column="years",
        time_unit="years",
    ),
}


RECIPES_AND_TASKS = [
    (recipe, task)
    for task in TaskKind
    for recipe in Recipe
    if task != TaskKind.TIME_TO_EVENT or recipe in (Recipe.BLEND, Recipe.GRNN, Recipe.REGRESSION)
]


def true_logit(rows):
    age, glucose, _, _, smoker, pain = rows.T
    return (age - 55) / 10 + 4 * np.log(glucose / 100) + 0.8 * smoker + (pain == 2) - 1


def true_hazards(rows):
    """A year's hazard of the event, and of a competing one that rises with age alone."""
    return 0.1 * np.exp(0.6 * true_logit(rows)), 0.03 * np.exp((rows[:, 0] - 55) / 10)


def true_incidence(rows, years=5):
    event, competing = true_hazards(rows)
    return event / (event + competing) * -np.expm1(-(event + competing) * years)


def made_up(n_rows, task=TaskKind.TWO_CLASSES, seed=0):
    """Age, glucose, smoking and severe pain raise the risk. Weight and waist go together and do nothing."""
    random = np.random.default_rng(seed)
    weight = random.normal(80, 12, n_rows)
    rows = np.column_stack(
        [
            random.normal(55, 10, n_rows).round(),
            (100 * random.lognormal(0, 0.25, n_rows)).round(),
            weight.round(1),
            (weight + random.normal(15, 7, n_rows)).round(1),
            random.random(n_rows) < 0.3,
            random.integers(3, size=n_rows),
        ]
    )
    if task is TaskKind.TIME_TO_EVENT:
        ends = np.array(
            [random.uniform(0, 12, n_rows), *(random.exponential(1 / h) for h in true_hazards(rows))]
        )
        cohort = Cohort(rows, 1.0 * ends.argmin(axis=0), (None,) * n_rows, 365.25 * ends.min(axis=0))
        return Spec(FEATURES, OUTCOMES[task]), cohort
    severity = true_logit(rows) + random.logistic(size=n_rows)
    outcomes = {
        TaskKind.TWO_CLASSES: severity > 0,
        TaskKind.SEVERAL_CLASSES: np.digitize(severity, [-1, 1]),
        TaskKind.NUMBER: 150 + 10 * severity,
    }[task]
    return Spec(FEATURES, OUTCOMES[task]), Cohort(rows, outcomes.astype(float), (None,) * n_rows)


def made_up_bundle(recipe="grnn", task=TaskKind.TWO_CLASSES):
    return _trained(Recipe(recipe), task)


@cache
def _trained(recipe, task):
    fitted = fit(*made_up(300, task), TrainingOptions(recipe))
    return Bundle("made-up", fitted.spec, fitted.model, {})


def numbers_only(rows, outcomes):
    """A table of two classes whose features are x0, x1 and so on."""
    features = tuple(Feature(f"x{position}", Kind.NUMBER) for position in range(rows.shape[1]))
    return Spec(features, OUTCOMES[TaskKind.TWO_CLASSES]), Cohort(rows, 1.0 * outcomes, (None,) * len(rows))
