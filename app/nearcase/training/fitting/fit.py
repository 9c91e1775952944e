"""Fitting a recipe. All that is learnt is learnt in here, so validation repeats it by calling `fit`."""

from collections.abc import Callable, Container
from dataclasses import replace

from threadpoolctl import threadpool_limits

from nearcase.bundle.model import Model
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec
from nearcase.estimators.blend import blend
from nearcase.estimators.members.calibration import CalibratedEnsemble, calibrated_grnn
from nearcase.evaluation.model_card import LearntParameters
from nearcase.training.checks import check_enough
from nearcase.training.fitting.assembly import Fit, RecipeInput, RecipeOutput, finish_fit
from nearcase.training.fitting.columns import column_names
from nearcase.training.fitting.selection import select_features
from nearcase.training.recipes.cacc_forest import cacc_forest
from nearcase.training.recipes.options import DEFAULT_OPTIONS, Recipe, TrainingOptions
from nearcase.training.recipes.regression import regression
from nearcase.training.recipes.textbook import textbook


def fit(
    spec: Spec,
    cohort: Cohort,
    options: TrainingOptions = DEFAULT_OPTIONS,
    progress: Callable[[float], None] | None = None,
    fold: bool = False,
    in_a_start: Container[str] = (),
) -> Fit[Model]:
    """The fitted model. `progress` is told the share done; a validation `fold` is never too small."""
    report = progress or (lambda done: None)
    if not fold:
        check_enough(spec, cohort)
    # Sums come out differently on another number of threads, and the model's version would with them.
    with threadpool_limits(1):
        spec, notes = select_features(
            spec, cohort, drop_correlated=options.recipe == Recipe.TEXTBOOK, in_a_start=in_a_start
        )
        prepared = RecipeInput.of(spec, cohort, options)
        report(0.1)
        output = RECIPES[options.recipe](prepared)
        report(0.9)
        fitted = finish_fit(prepared, replace(output, notes=(*notes, *output.notes)))
    report(1.0)
    return fitted


def _blend(prepared: RecipeInput) -> RecipeOutput:
    calibrated, weights = blend(prepared.training)
    return RecipeOutput(calibrated, LearntParameters(weights, _bandwidths(prepared, calibrated)))


def _grnn(prepared: RecipeInput) -> RecipeOutput:
    calibrated = calibrated_grnn(prepared.training)
    return RecipeOutput(calibrated, LearntParameters(bandwidths=_bandwidths(prepared, calibrated)))


RECIPES = {
    Recipe.BLEND: _blend,
    Recipe.GRNN: _grnn,
    Recipe.REGRESSION: regression,
    Recipe.TEXTBOOK: textbook,
    Recipe.CACC_FOREST: cacc_forest,
}


def _bandwidths(prepared: RecipeInput, calibrated: CalibratedEnsemble) -> dict[str, float]:
    names = column_names(prepared.spec, prepared.columns)
    return dict(zip(names, (1 / calibrated.ensemble.memory.scales).tolist(), strict=True))
