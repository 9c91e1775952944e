"""Rows that deserve a second look: far from all others, or with an outcome at odds with their like."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

from nearcase.bundle.model import Model
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.evaluation.metrics.numbers import robust_spread
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.metrics.risk import squared_errors
from nearcase.evaluation.outcome_checks import checks_for
from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.folds import Fold
from nearcase.tasks import task_of
from nearcase.training.checks import check_enough, leakage_warnings
from nearcase.training.duplicate_rows import join_copies, later_copies
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from nearcase.training.validation.folds import Progress, make_folds, run_in_parallel

# Not the very nearest, so that a few rows with the same slip do not make each other look ordinary.
NEIGHBOURS = 8
MOST_REFERENCE_ROWS = 5000
# In standard deviations: how much further from its neighbours than the usual row a suspect is.
SUSPECT_DISTANCE = 5.0


@dataclass(frozen=True)
class SuspectRow:
    position: int
    # In multiples of the least that is suspect, which lets reasons of different kinds share one ranking.
    severity: float
    reason: str


@dataclass(frozen=True)
class Review:
    # The worst comes first.
    suspects: tuple[SuspectRow, ...]
    warnings: tuple[Notice, ...]


def review_labels(spec: Spec, cohort: Cohort, progress: Progress | None = None) -> Review:
    """The suspect rows, worst first, and warnings on the table as a whole."""
    sent, cohort = cohort, join_copies(cohort)[0]
    check_enough(spec, cohort)
    others = LeaveOneOut.fit(spec, cohort, progress)
    values = others.predict(np.arange(len(cohort)), cohort)
    predictions = evaluator_for(spec.outcome).pair_values(values, cohort)
    copied = [_copy(cohort, row) for row in later_copies(sent, cohort)]
    contradicted = find_contradictions(spec, others, predictions)
    suspects = _ranked([*find_outliers(spec, cohort), *contradicted, *copied])
    warnings = (*_weak_signal_warning(spec, predictions), *leakage_warnings(spec, cohort))
    return Review(suspects, warnings)


def _copy(cohort: Cohort, row: int) -> SuspectRow:
    is_exact = np.array_equal(cohort.rows[row], cohort.rows[cohort.groups[row]], equal_nan=True)
    return SuspectRow(row, 1.0, f"{'An exact' if is_exact else 'A near'} copy of an earlier row.")


def _ranked(suspects: Sequence[SuspectRow]) -> tuple[SuspectRow, ...]:
    """One entry for each row, with its gravest reason first."""
    by_row: dict[int, SuspectRow] = {}
    for suspect in sorted(suspects, key=lambda suspect: -suspect.severity):
        graver = by_row.get(suspect.position)
        by_row[suspect.position] = (
            replace(graver, reason=f"{graver.reason} {suspect.reason}") if graver else suspect
        )
    return tuple(by_row.values())


def _weak_signal_warning(spec: Spec, predictions: Predictions) -> tuple[Notice, ...]:
    discrimination = evaluator_for(spec.outcome).figures(predictions).discrimination
    name, figure, floor = discrimination.name, discrimination.estimate, discrimination.weak_below
    if figure is None or figure.value >= floor:
        return ()
    message = (
        f"Leave-one-out {name} is {figure.value:.2f}, under {floor}: the data, not the model, is the likely "
        "problem. Check how the outcome was recorded, and whether the columns can be expected to predict it."
    )
    return (Notice("weak_signal", message),)


def find_outliers(spec: Spec, cohort: Cohort) -> list[SuspectRow]:
    """Rows far from all others, as a slipped decimal point or another unit puts them."""
    columns = [column for column, feature in enumerate(spec.features) if feature.kind is Kind.NUMBER]
    if not columns:
        return []
    # The numbers are unclipped: the model's clipping would hide what we look for.
    z = np.column_stack([_standardised(cohort.rows[:, column]) for column in columns])
    offsets = z - _neighbourhoods(z, cohort)
    distances = np.linalg.norm(offsets, axis=1)
    severity = np.sqrt(np.maximum(distances**2 - np.median(distances) ** 2, 0)) / SUSPECT_DISTANCE
    blamed = np.where(z == 0, 0, np.abs(offsets)).argmax(axis=1)
    return [
        SuspectRow(
            int(row),
            float(severity[row]),
            f'Far from all other rows: "{spec.features[columns[blamed[row]]].name}" is much '
            f"{'higher' if offsets[row, blamed[row]] > 0 else 'lower'} than in the nearest ones.",
        )
        for row in np.flatnonzero(severity > 1)
    ]


def _standardised(values: Floats) -> Floats:
    known = values[~np.isnan(values)]
    spread = robust_spread(known) if known.size else 0.0
    return np.nan_to_num((values - np.median(known)) / spread) if spread else np.zeros(len(values))


def _neighbourhoods(z: Floats, cohort: Cohort) -> Floats:
    """For each row, the median of the nearest rows of other patients."""
    reference = np.random.default_rng(0).permutation(len(z))[:MOST_REFERENCE_ROWS]
    count = min(NEIGHBOURS, len(reference) - 1)

    def medians(distances: Floats, start: int) -> Floats:
        distances[cohort.groups[start : start + len(distances), None] == cohort.groups[reference]] = np.inf
        nearest = reference[np.argpartition(distances, count, axis=1)[:, :count]]
        return np.asarray(np.median(z[nearest], axis=1))

    parts = pairwise_distances_chunked(z, z[reference], reduce_func=medians, working_memory=64)
    return np.concatenate(list(parts))


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """One GRNN for each fold, which remembers the whole cohort but was tuned without that fold's rows.

    Bandwidths tuned on a row would bend to suit its label, right or wrong.
    """

    cohort: Cohort
    folds: list[Fold]
    models: list[Model]

    @classmethod
    def fit(cls, spec: Spec, cohort: Cohort, progress: Progress | None) -> Self:
        """The models, one fitted for each of the cohort's folds."""
        folds = make_folds(cohort)
        models = run_in_parallel([partial(_fit, spec, cohort, fold) for fold in folds], progress)
        return cls(cohort, folds, models)

    def predict(self, positions: Ints, cases: EncodedCases) -> Floats:
        """The values for the cases, each without the patient at its position in the cohort."""
        places, parts = [], []
        for fold, model in zip(self.folds, self.models, strict=True):
            here = np.flatnonzero(np.isin(positions, fold.test))
            if here.size:
                patients = self.cohort.take(fold.test).groups[np.searchsorted(fold.test, positions[here])]
                places.append(here)
                parts.append(model.predict(cases.take(here), leave_out=patients).values)
        return np.concatenate(parts)[np.argsort(np.concatenate(places))]


def _fit(spec: Spec, cohort: Cohort, fold: Fold) -> Model:
    model = fit(spec, cohort.take(fold.train), TrainingOptions(Recipe.GRNN), fold=True).model
    return model.with_samples(cohort.take(fold.test))


def find_contradictions(spec: Spec, others: LeaveOneOut, predictions: Predictions) -> list[SuspectRow]:
    """Rows whose outcome is at odds with their leave-one-out prediction."""
    severities, reasons = checks_for(evaluator_for(spec.outcome)).contradictions(predictions)
    positions = np.flatnonzero(severities > 1)
    if not positions.size:
        return []
    return [
        SuspectRow(int(row), float(severities[row]), f'{reasons[row]}, and "{feature.name}" fits it least.')
        for row, feature in zip(positions, _most_influential_features(spec, others, positions), strict=True)
    ]


def _most_influential_features(spec: Spec, others: LeaveOneOut, positions: Ints) -> list[Feature]:
    """The feature that brings each prediction nearest its outcome, once it is typical of that outcome."""
    suspects = others.cohort.take(positions)
    typical = _typical_rows(spec, others.cohort, positions)
    misses = np.empty_like(typical)
    for column in range(len(spec.features)):
        variants = suspects.with_values(np.arange(len(suspects)), column, typical[:, column])
        misses[:, column] = squared_errors(
            evaluator_for(spec.outcome).pair_values(others.predict(positions, variants), suspects)
        )
    blamed = np.where(np.isnan(suspects.rows), np.inf, misses).argmin(axis=1)
    return [spec.features[column] for column in blamed]


def _typical_rows(spec: Spec, cohort: Cohort, positions: Ints) -> Floats:
    task = task_of(spec.outcome)
    bands = task.likelihood.bands(task.targets(cohort))
    typical = {
        band: [_typical(*pair) for pair in zip(spec.features, cohort.rows[bands == band].T, strict=True)]
        for band in np.unique(bands[positions])
    }
    return np.array([typical[band] for band in bands[positions]])


def _typical(feature: Feature, values: Floats) -> float:
    known = values[~np.isnan(values)]
    if not known.size:
        return np.nan
    return float(
        np.median(known) if feature.kind is Kind.NUMBER else np.bincount(known.astype(np.intp)).argmax()
    )
