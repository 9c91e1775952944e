"""Finding rows whose label or values deserve a second look."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nearcase.bundle.model import Model
from nearcase.domain.cohort import Cohort
from nearcase.domain.prediction import Notice
from nearcase.domain.spec import Kind, Spec, Task
from nearcase.evaluation.figures import JUDGES
from nearcase.evaluation.metrics import squared_errors
from nearcase.evaluation.numbers import NumberPerformance
from nearcase.evaluation.scored import Scored
from nearcase.kernels.arrays import Floats
from nearcase.training.copies import join_copies
from nearcase.training.fitting import check_enough, fit
from nearcase.training.folds import Fold, Progress, in_parallel, in_row_order, make_folds
from nearcase.training.leakage import leakage_warnings
from nearcase.training.outliers import Suspect, outliers, robust_spread
from nearcase.training.recipes import Recipe, TrainingOptions

SUSPECT_PROBABILITY = 0.2
SUSPECT_DEVIATIONS = 2.5
SENTINEL_AUC = 0.7
# The share of variance that a normal score explains when it has that AUC.
SENTINEL_R_SQUARED = 0.12


@dataclass(frozen=True)
class Review:
    # The worst comes first.
    suspects: tuple[Suspect, ...]
    warnings: tuple[Notice, ...]


def review_labels(spec: Spec, cohort: Cohort, progress: Progress | None = None) -> Review:
    cohort, copies = join_copies(cohort)
    check_enough(spec, cohort)
    folds = make_folds(spec, cohort)
    parts = in_parallel([partial(_leave_one_out, spec, cohort, fold) for fold in folds], progress)
    predicted, culprits = (in_row_order(folds, arrays) for arrays in zip(*parts, strict=True))
    scored = Scored(predicted, cohort.outcomes, cohort.groups)
    contradicted = (
        _far_off(spec, scored, culprits)
        if spec.outcome.task is Task.NUMBER
        else _unlikely(spec, scored, culprits)
    )
    warnings = (*_sentinel(spec, scored), *leakage_warnings(spec, cohort), *copies)
    return Review(_ranked([*outliers(spec, cohort), *contradicted]), warnings)


def _leave_one_out(spec: Spec, cohort: Cohort, fold: Fold) -> tuple[Floats, Floats]:
    """Each test row's prediction from every other patient, and the feature that most pulls it from its label.

    The bandwidths come from the training rows alone: tuned on a row, they would bend to suit its label.
    """
    test = cohort.take(fold.test)
    model = fit(spec, cohort.take(fold.train), TrainingOptions(Recipe.GRNN), fold=True).model.remembering(
        test
    )
    predicted = model.predict(test.rows, leave_out=test.groups).values
    misses = np.column_stack(
        [_miss_if_typical(spec, model, test, column) for column in range(len(spec.features))]
    )
    return predicted, np.where(np.isnan(test.rows), np.inf, misses).argmin(axis=1).astype(np.float64)


def _miss_if_typical(spec: Spec, model: Model, test: Cohort, column: int) -> Floats:
    """How far each prediction would be from its label, had the row a value typical of that label."""
    rows = test.rows.copy()
    is_number = spec.outcome.task is Task.NUMBER
    labels = np.zeros(len(test)) if is_number else test.outcomes
    for label in np.unique(labels):
        known = rows[(labels == label) & ~np.isnan(rows[:, column]), column]
        if known.size:
            is_measured = spec.features[column].kind is Kind.NUMBER
            rows[labels == label, column] = (
                np.median(known) if is_measured else np.bincount(known.astype(np.intp)).argmax()
            )
    return squared_errors(Scored(model.predict(rows, leave_out=test.groups).values, test.outcomes))


def _unlikely(spec: Spec, scored: Scored, culprits: Floats) -> list[Suspect]:
    labels = scored.outcomes.astype(np.intp)
    by_class = (
        scored.predicted
        if scored.predicted.ndim == 2
        else np.column_stack([1 - scored.predicted, scored.predicted])
    )
    chance, prior = by_class[np.arange(len(labels)), labels], np.bincount(labels)[labels] / len(labels)
    # A rare event is unlikely for nearly everyone, so a row must also look unlike the others with its label.
    evenly = chance * (1 - prior) / (chance * (1 - prior) + (1 - chance) * prior)
    severity = np.log(np.maximum(chance, evenly)) / np.log(SUSPECT_PROBABILITY)
    return [
        Suspect(
            int(row),
            float(severity[row]),
            f'Label contradicted: similar rows give "{spec.outcome.classes[labels[row]].name}" '
            f"a probability of {chance[row]:.2g}, "
            f'and "{spec.features[int(culprits[row])].name}" fits it least.',
        )
        for row in np.flatnonzero(severity > 1)
    ]


def _far_off(spec: Spec, scored: Scored, culprits: Floats) -> list[Suspect]:
    errors = scored.outcomes - scored.predicted
    deviations = errors / (robust_spread(errors) or 1.0)
    return [
        Suspect(
            int(row),
            abs(float(deviations[row])) / SUSPECT_DEVIATIONS,
            f"Outcome contradicted: it is {abs(deviations[row]):.1f} standard deviations "
            f"{'above' if errors[row] > 0 else 'below'} what similar rows suggest, "
            f'and "{spec.features[int(culprits[row])].name}" fits it least.',
        )
        for row in np.flatnonzero(np.abs(deviations) > SUSPECT_DEVIATIONS)
    ]


def _ranked(suspects: Sequence[Suspect]) -> tuple[Suspect, ...]:
    """One entry for each row, with its gravest reason first."""
    by_row: dict[int, Suspect] = {}
    for suspect in sorted(suspects, key=lambda suspect: -suspect.severity):
        graver = by_row.get(suspect.position)
        by_row[suspect.position] = (
            replace(graver, reason=f"{graver.reason} {suspect.reason}") if graver else suspect
        )
    return tuple(by_row.values())


def _sentinel(spec: Spec, scored: Scored) -> tuple[Notice, ...]:
    figures = JUDGES[spec.outcome.task](scored)
    if isinstance(figures, NumberPerformance):
        name, figure, floor = "R-squared", figures.r_squared, SENTINEL_R_SQUARED
    else:
        name, figure, floor = "AUC", figures.auc, SENTINEL_AUC
    if figure is None or figure.value >= floor:
        return ()
    message = (
        f"Leave-one-out {name} is {figure.value:.2f}, under {floor}: the data, not the model, is the likely "
        "problem. Check how the outcome was recorded, and whether the columns can be expected to predict it."
    )
    return (Notice("weak_signal", message),)
