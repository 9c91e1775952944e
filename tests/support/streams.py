"""A made-up clinic whose true risks are known, for the tests of onboarding, drift and quality."""

import numpy as np
from scipy.special import expit

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Category, Feature, Kind, Outcome, Spec, TaskKind
from nearcase.evaluation.monitoring.drift import ScoreLog

AGE, CHOLESTEROL, SMOKER, WARD = range(4)
SPEC = Spec(
    features=(
        Feature("age", Kind.NUMBER),
        Feature("cholesterol", Kind.NUMBER, analyte="total_cholesterol", unit="mg/dL"),
        Feature("smoker", Kind.FLAG),
        Feature("ward", Kind.CATEGORY, categories=(Category("east"), Category("west"), Category("north"))),
    ),
    outcome=Outcome("died", TaskKind.TWO_CLASSES, classes=(Category("no"), Category("yes"))),
)
NEW_YEAR_2024 = 1_704_067_200
DAY = 86_400


def true_logits(rows):
    return (rows[:, AGE] - 60) / 8 + rows[:, SMOKER] - 1.5


def patients(count, seed=0, age=60, shift=0.0):
    """`shift` is added to every patient's true logit."""
    rng = np.random.default_rng(seed)
    rows = np.column_stack(
        [
            rng.normal(age, 10, count).round(),
            np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(5.3, 0.2, count).round(1)),
            rng.random(count) < 0.3,
            rng.choice(3, count, p=[0.6, 0.35, 0.05]),
        ]
    )
    outcomes = rng.random(count) < expit(true_logits(rows) + shift)
    return Cohort(rows, outcomes.astype(float), (None,) * count)


def log_of(cohort, **changes):
    """One rightly scored patient a day from the start of 2024, each with an outcome."""
    count = len(cohort)
    fields = {
        "rows": cohort.rows,
        "forecasts": changes.pop("probabilities", expit(true_logits(cohort.rows)))[:, None],
        "times": NEW_YEAR_2024 + DAY * np.arange(count, dtype=float),
        "patients": np.arange(count),
        "unfamiliar": np.zeros(count, dtype=bool),
        "current": np.ones(count, dtype=bool),
        "outcomes": cohort.outcomes,
        "days": np.full(count, np.nan),
    }
    return ScoreLog(**(fields | changes))
