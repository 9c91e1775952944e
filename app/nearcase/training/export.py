"""From a GRNN that was fitted in Python to a bundle that can be served."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.limits import check_name
from nearcase.domain.spec import Category, Feature, Outcome, Spec, TaskKind
from nearcase.estimators.grnn import GRNN, GRNNRegressor
from nearcase.estimators.members.calibration import CalibratedEnsemble, calibrated_grnn, calibrated_memory
from nearcase.estimators.training_set import TrainingSet
from nearcase.evaluation.findings import NOT_VALIDATED
from nearcase.evaluation.model_card import LearntParameters, card_as_json
from nearcase.kernels.arrays import Floats
from nearcase.kernels.grnn import Memory, PointOwners
from nearcase.kernels.standardiser import VALUE, Standardiser
from nearcase.specs.inference import infer_feature
from nearcase.specs.rules import check_spec
from nearcase.specs.table_column import table_columns
from nearcase.tabular.files.table import Table
from nearcase.tasks.two_classes import event_last
from nearcase.training.checks import check_enough
from nearcase.training.fitting.assembly import RecipeInput, RecipeOutput, finish_fit, prepare_task
from nearcase.training.fitting.imputation import fit_normal_imputer
from nearcase.training.fitting.selection import with_fewest_features
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.train import write_card

# Undoing the scaler is exact to about 16 digits of a column's spread, so this many are the value's own.
DIGITS = 10


def export_pipeline(
    pipeline: Any,
    name: str,
    *,
    feature_names: Sequence[str] | None = None,
    outcome: str = "outcome",
    event: object = None,
    prevalence: float | None = None,
) -> Bundle:
    """A bundle from a fitted Pipeline(StandardScaler, GRNN), calibrated on the rows that it remembers.

    `feature_names` is needed unless it was fitted on a data frame, and `event` unless two classes are
    plainly a yes and a no. `outcome` names the column that holds the outcome in uploads.
    """
    check_name("model", name)
    scaler, grnn = _steps(pipeline)
    columns = _columns(scaler)
    rows = _remembered_rows(grnn, columns)
    described, outcomes = _outcome(grnn, outcome, event)
    cohort = Cohort(rows, outcomes, tuple(map(str, grnn.training_.groups)))
    spec = with_fewest_features(Spec(_features(scaler, feature_names, rows), described), rows)
    options = TrainingOptions(Recipe.GRNN, prevalence)
    check_spec(spec)
    check_enough(spec, cohort)
    task = prepare_task(spec, cohort, options)
    training = replace(grnn.training_, targets=task.targets(cohort))
    with threadpool_limits(1):
        prepared = RecipeInput(spec, task, cohort, options, columns, fit_normal_imputer(training.z), training)
        fitted = finish_fit(prepared, RecipeOutput(_calibrated(grnn, training), LearntParameters()))
    card = write_card(fitted, cohort, options, None, (NOT_VALIDATED, *fitted.notes))
    return Bundle(name, spec, fitted.model, card_as_json(card))


def _steps(pipeline: Any) -> tuple[Any, GRNN]:
    steps = [step for _, step in getattr(pipeline, "steps", [])]
    if len(steps) != 2 or type(steps[0]) is not StandardScaler or not isinstance(steps[1], GRNN):
        raise InvalidInput("Only a Pipeline of a StandardScaler and one of nearcase's GRNNs can be exported.")
    if not hasattr(steps[1], "memory_"):
        raise InvalidInput("The pipeline has not been fitted. Call its fit method first.")
    return steps[0], steps[1]


def _columns(scaler: Any) -> Standardiser:
    count = scaler.n_features_in_
    centre = scaler.mean_ if scaler.with_mean else np.zeros(count)
    spread = scaler.scale_ if scaler.with_std else np.ones(count)
    return Standardiser(np.arange(count), np.full(count, VALUE), None, centre, spread, fill=np.zeros(count))


def _remembered_rows(grnn: GRNN, columns: Standardiser) -> Floats:
    rows = grnn.training_.z * columns.spread + columns.centre
    decimals = DIGITS - np.log10(columns.spread).round().astype(int)
    # Adding 0 turns -0 into 0.
    return np.column_stack(
        [column.round(places) + 0 for column, places in zip(rows.T, decimals, strict=True)]
    )


def _features(scaler: Any, names: Sequence[str] | None, rows: Floats) -> tuple[Feature, ...]:
    header = tuple(getattr(scaler, "feature_names_in_", ()) if names is None else names)
    if len(header) != rows.shape[1]:
        raise InvalidInput(
            f"Give feature_names: one for each of the pipeline's {rows.shape[1]} columns, in order."
        )
    table = Table(header, [tuple(map(_as_text, row)) for row in rows.tolist()], range(len(rows)))
    return tuple(map(infer_feature, table_columns(table)))


def _outcome(grnn: GRNN, column: str, event: object) -> tuple[Outcome, Floats]:
    targets = grnn.training_.targets
    if isinstance(grnn, GRNNRegressor):
        return Outcome(column, TaskKind.NUMBER), targets[:, 0]
    fitted = tuple(Category(_as_text(label)) for label in grnn.classes_)
    if len(fitted) > 2:
        positions = targets.argmax(axis=1).astype(np.float64)
        return Outcome(column, TaskKind.SEVERAL_CLASSES, classes=fitted), positions
    classes = event_last(fitted, None if event is None else _as_text(event), "the event argument")
    return Outcome(column, TaskKind.TWO_CLASSES, classes=classes), targets[:, fitted.index(classes[1])]


def _as_text(value: object) -> str:
    return np.format_float_positional(value, trim="-") if isinstance(value, float) else str(value)


def _calibrated(grnn: GRNN, training: TrainingSet) -> CalibratedEnsemble:
    if grnn.sigma == "learned":
        return calibrated_grnn(training)
    return calibrated_memory(
        training,
        lambda some: (Memory.of(some.z, some.targets, grnn.memory_.scales), PointOwners.of(some.groups)),
    )
