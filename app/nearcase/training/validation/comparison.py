"""Our recipes and the usual alternatives, on the same folds."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from time import perf_counter

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec, TaskKind
from nearcase.evaluation.figures import JUDGES, baseline_name
from nearcase.evaluation.metrics.risk import squared_error_difference
from nearcase.evaluation.metrics.scored import Scored
from nearcase.evaluation.model_card.standings import Comparison, Standing
from nearcase.kernels.arrays import Floats
from nearcase.training.checks.sample_size import check_enough
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.validation import baselines
from nearcase.training.validation.baselines import Peer
from nearcase.training.validation.folds import Fold, Progress, in_parallel, in_row_order, make_folds


def recipe_peer(recipe: Recipe) -> Peer:
    return partial(_as_served, recipe)


def _as_served(recipe: Recipe, spec: Spec, train: Cohort, rows: Floats) -> Floats:
    return fit(spec, train, TrainingOptions(recipe), fold=True).model.predict(rows).values


def raw_textbook(spec: Spec, train: Cohort, rows: Floats) -> Floats:
    return fit(spec, train, TrainingOptions(Recipe.TEXTBOOK), fold=True).model.predict(rows).kernel_mean


def soft_vote(spec: Spec, train: Cohort, rows: Floats) -> Floats:
    return (raw_textbook(spec, train, rows) + baselines.random_forest(spec, train, rows)) / 2


def has_xgboost() -> bool:
    return find_spec("xgboost") is not None


def contenders(task: TaskKind) -> dict[str, Peer]:
    return {
        "blend": recipe_peer(Recipe.BLEND),
        "grnn": recipe_peer(Recipe.GRNN),
        "textbook": recipe_peer(Recipe.TEXTBOOK),
        "textbook, raw": raw_textbook,
        "cacc-forest": recipe_peer(Recipe.CACC_FOREST),
        baseline_name(task): baselines.logistic_regression,
        "random forest": baselines.random_forest,
        **({"XGBoost": baselines.xgboost} if has_xgboost() else {}),
        "two-layer MLP": baselines.mlp,
        "GRNN + forest soft vote": soft_vote,
    }


def compare_models(
    spec: Spec, cohort: Cohort, rivals: Mapping[str, Peer], progress: Progress | None = None
) -> Comparison:
    """`rivals` must hold the task's baseline, which the others are measured against."""
    check_enough(spec, cohort)
    task, folds = spec.outcome.task, make_folds(spec, cohort)
    jobs = {
        (name, fold): partial(_timed, rivals[name], spec, cohort, fold) for name in rivals for fold in folds
    }
    results = dict(zip(jobs, in_parallel(list(jobs.values()), progress), strict=True))
    scored = {
        name: Scored(
            in_row_order(folds, [results[name, fold][0] for fold in folds]), cohort.outcomes, cohort.groups
        )
        for name in rivals
    }
    standings = tuple(
        Standing(
            name=name,
            figures=JUDGES[task](scored[name]),
            error_difference=squared_error_difference(scored[name], scored[baseline_name(task)]),
            seconds=sum(results[name, fold][1] for fold in folds) / len(folds),
        )
        for name in rivals
    )
    return Comparison(task, len(cohort), len(folds), baseline_name(task), standings)


def _timed(rival: Peer, spec: Spec, cohort: Cohort, fold: Fold) -> tuple[Floats, float]:
    start = perf_counter()
    values = rival(spec, cohort.take(fold.train), cohort.rows[fold.test])
    return values, perf_counter() - start
