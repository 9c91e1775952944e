"""Our recipes and the usual alternatives, on the same folds."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from time import perf_counter

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.spec import Spec
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.evaluation.metrics.risk import squared_error_difference
from nearcase.evaluation.model_card import ContenderComparison, ContenderResult
from nearcase.kernels.arrays import Floats
from nearcase.kernels.folds import Fold, in_row_order
from nearcase.tasks import task_of
from nearcase.training.checks import check_enough
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.validation import baselines
from nearcase.training.validation.baselines import Contender
from nearcase.training.validation.folds import Progress, make_folds, run_in_parallel


def served_contender(recipe: Recipe) -> Contender:
    """A contender that gives this recipe's values, as a bundle would serve them."""
    options = TrainingOptions(recipe)
    return lambda spec, train, test: fit(spec, train, options, fold=True).model.predict(test).values


def raw_textbook(spec: Spec, train: Cohort, test: EncodedCases) -> Floats:
    """The textbook GRNN's values for the test cases, without calibration."""
    return fit(spec, train, TrainingOptions(Recipe.TEXTBOOK), fold=True).model.kernel_means(test)


def soft_vote(spec: Spec, train: Cohort, test: EncodedCases) -> Floats:
    """The mean of the raw GRNN's values and a random forest's."""
    return (raw_textbook(spec, train, test) + baselines.random_forest(spec, train, test)) / 2


def has_xgboost() -> bool:
    return find_spec("xgboost") is not None


def contenders(spec: Spec) -> dict[str, Contender]:
    """The models that can be compared on this spec's task, by name."""
    ours = {each.value: served_contender(each) for each in (Recipe.BLEND, Recipe.GRNN, Recipe.REGRESSION)}
    usual = {evaluator_for(spec.outcome).baseline: baselines.BASELINES[spec.outcome.task]}
    if "published_recipes" not in task_of(spec.outcome).options:
        return ours | usual
    return {
        **ours,
        "textbook": served_contender(Recipe.TEXTBOOK),
        "textbook, raw": raw_textbook,
        "cacc-forest": served_contender(Recipe.CACC_FOREST),
        **usual,
        "random forest": baselines.random_forest,
        **({"XGBoost": baselines.xgboost} if has_xgboost() else {}),
        "two-layer MLP": baselines.mlp,
        "GRNN + forest soft vote": soft_vote,
    }


def compare_models(
    spec: Spec, cohort: Cohort, rivals: Mapping[str, Contender], progress: Progress | None = None
) -> ContenderComparison:
    """Each rival's held-out figures, set against the task's baseline, which must be one of them."""
    check_enough(spec, cohort)
    evaluator, folds = evaluator_for(spec.outcome), make_folds(cohort)
    jobs = [partial(_timed, rivals[name], spec, cohort, fold) for name in rivals for fold in folds]
    done = iter(run_in_parallel(jobs, progress))
    results = {name: [next(done) for _ in folds] for name in rivals}
    predictions = {
        name: evaluator.pair_values(in_row_order(folds, [values for values, _ in results[name]]), cohort)
        for name in rivals
    }
    models = tuple(
        ContenderResult(
            name=name,
            figures=evaluator.figures(predictions[name]),
            error_difference=squared_error_difference(predictions[name], predictions[evaluator.baseline]),
            seconds=sum(seconds for _, seconds in results[name]) / len(folds),
        )
        for name in rivals
    )
    return ContenderComparison(spec.outcome.task, len(cohort), len(folds), evaluator.baseline, models)


def _timed(rival: Contender, spec: Spec, cohort: Cohort, fold: Fold) -> tuple[Floats, float]:
    start = perf_counter()
    values = rival(spec, cohort.take(fold.train), cohort.take(fold.test))
    return values, perf_counter() - start
