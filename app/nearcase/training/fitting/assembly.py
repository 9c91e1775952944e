"""The steps before and after every recipe: from a cohort to a training set, and from members to a model."""

from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import numpy as np
from scipy.special import logit

from nearcase.bundle.model import Model
from nearcase.bundle.predictor import Predictor
from nearcase.bundle.site_model.layer import cluster_weights
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Spec
from nearcase.estimators.members.calibration import CalibratedEnsemble
from nearcase.estimators.survival import with_competing_event
from nearcase.estimators.training_set import TrainingSet
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.evaluation.model_card import LearntParameters
from nearcase.kernels.arrays import Floats
from nearcase.kernels.imputation import Imputer
from nearcase.kernels.standardiser import Standardiser
from nearcase.tasks import task_of
from nearcase.tasks.task import Task
from nearcase.tasks.two_classes import observed_rate
from nearcase.training.checks import table_warnings
from nearcase.training.fitting.columns import plain_columns, shaped_columns
from nearcase.training.fitting.familiarity import fit_familiarity
from nearcase.training.fitting.imputation import (
    fit_simple_imputer,
    impute_bounds,
    impute_for_training,
    with_slopes,
)
from nearcase.training.recipes.options import Recipe, TrainingOptions

Fitted = TypeVar("Fitted", bound=Predictor, covariant=True)


@dataclass(frozen=True, eq=False)
class RecipeInput:
    spec: Spec
    task: Task
    cohort: Cohort
    options: TrainingOptions
    columns: Standardiser
    gaps: Imputer
    training: TrainingSet

    @classmethod
    def of(cls, spec: Spec, cohort: Cohort, options: TrainingOptions) -> Self:
        """The cohort standardised and imputed as the options' recipe needs it."""
        task = prepare_task(spec, cohort, options)
        targets = task.targets(cohort)
        if options.recipe in (Recipe.TEXTBOOK, Recipe.CACC_FOREST):
            columns = plain_columns(spec, cohort.rows)
            gaps = fit_simple_imputer(columns, cohort.rows)
            z = gaps.complete(columns, cohort.rows, None)[0]
        else:
            columns = shaped_columns(spec, cohort.rows, straight=options.recipe is Recipe.REGRESSION)
            gaps, z = impute_for_training(columns, cohort.rows, targets, options.seed)
        if cohort.far_ends is not None:
            gaps = impute_bounds(gaps, z, columns.ranges(cohort.rows, cohort.far_ends))
        served = gaps.complete(columns, cohort.rows, cohort.far_ends)[0]
        training = TrainingSet(task.likelihood, z, targets, cohort.groups, options.seed, served)
        return cls(spec, task, cohort, options, columns, gaps, training)


@dataclass(frozen=True, eq=False)
class RecipeOutput:
    calibrated: CalibratedEnsemble
    learnt: LearntParameters
    notes: tuple[Notice, ...] = ()


@dataclass(frozen=True, eq=False)
class Fit(Generic[Fitted]):
    # With `used` and `fewest_features` set.
    spec: Spec
    model: Fitted
    learnt: LearntParameters
    notes: tuple[Notice, ...]
    # Each row's served link, from members that never saw its patient.
    held_out: Floats


def prepare_task(spec: Spec, cohort: Cohort, options: TrainingOptions) -> Task:
    """The spec's task, ready to give targets. Raises InvalidInput for an option that it does not take."""
    task = task_of(spec.outcome)
    options.check_among(task.options)
    return task.trainer.prepare(cohort, options.prevalence, options.log_outcome)


def finish_fit(prepared: RecipeInput, output: RecipeOutput) -> Fit[Model]:
    """The model that is served, from a recipe's calibrated members."""
    spec, cohort, calibrated = prepared.spec, prepared.cohort, output.calibrated
    notes = (*output.notes, *table_warnings(spec, cohort, prepared.training, calibrated.held_out))
    calibrated = _at_prevalence(calibrated, prepared)
    model, held_out = _assemble(prepared, calibrated)
    threshold = evaluator_for(spec.outcome).youden_threshold(held_out, cohort)
    left_out = tuple(feature.name for feature in spec.features if not feature.used)
    learnt = replace(output.learnt, youden_threshold=threshold, features_left_out=left_out)
    return Fit(spec, model, learnt, notes, held_out)


def _at_prevalence(calibrated: CalibratedEnsemble, prepared: RecipeInput) -> CalibratedEnsemble:
    """The members with their logit shifted to the true event rate, which undoes sampling by outcome."""
    if prepared.options.prevalence is None:
        return calibrated
    shift = np.array([0, logit(prepared.options.prevalence) - logit(observed_rate(prepared.cohort))])
    ensemble = replace(calibrated.ensemble, intercept=calibrated.ensemble.intercept + shift)
    return replace(calibrated, ensemble=ensemble, held_out=calibrated.held_out + shift)


def _assemble(prepared: RecipeInput, calibrated: CalibratedEnsemble) -> tuple[Model, Floats]:
    """The model, and its held-out served link."""
    spec, cohort, training = prepared.spec, prepared.cohort, prepared.training
    as_served = replace(training, z=training.served)
    is_straight = prepared.options.recipe is Recipe.REGRESSION
    competing, held_out = with_competing_event(
        prepared.task, cohort, training, calibrated.held_out, is_straight
    )
    model = Model(
        task=prepared.task.trainer.calibrate(cohort, held_out),
        columns=prepared.columns,
        gaps=with_slopes(prepared.gaps, training.z, training.likelihood.contrasts(calibrated.held_out)),
        ensemble=calibrated.ensemble,
        familiarity=fit_familiarity(spec, cohort.rows, prepared.columns, as_served, calibrated),
        rows=cohort.rows,
        outcomes=cohort.outcomes,
        days=cohort.days,
        competing=competing,
        worth=float(cluster_weights(cohort.groups).sum()) if cohort.patients() < len(cohort) else None,
    )
    return model, model.task.served_link(held_out, None)
