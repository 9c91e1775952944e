"""Rows whose outcome is at odds with that of the rows most like them."""

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.evaluation.judges import judge_of
from nearcase.evaluation.metrics.risk import squared_errors
from nearcase.evaluation.metrics.scored import Scored
from nearcase.kernels.arrays import Floats, Ints
from nearcase.tasks import task_of
from nearcase.training.review.leave_one_out import LeaveOneOut
from nearcase.training.review.outliers import Suspect


def contradictions(spec: Spec, others: LeaveOneOut, scored: Scored) -> list[Suspect]:
    """The suspect rows, given each row's leave-one-out prediction in `scored`."""
    severities, reasons = judge_of(spec.outcome).surprises(scored)
    positions = np.flatnonzero(severities > 1)
    if not positions.size:
        return []
    return [
        Suspect(int(row), float(severities[row]), f'{reasons[row]}, and "{feature.name}" fits it least.')
        for row, feature in zip(positions, _most_to_blame(spec, others, positions), strict=True)
    ]


def _most_to_blame(spec: Spec, others: LeaveOneOut, positions: Ints) -> list[Feature]:
    """The feature that brings each prediction nearest its outcome, once it is typical of that outcome."""
    suspects = others.cohort.take(positions)
    typical = _typical_rows(spec, others.cohort, positions)
    misses = np.empty_like(typical)
    for column in range(len(spec.features)):
        rows = suspects.rows.copy()
        rows[:, column] = typical[:, column]
        misses[:, column] = squared_errors(Scored(others.predict(positions, rows), suspects.outcomes))
    return [
        spec.features[column] for column in np.where(np.isnan(suspects.rows), np.inf, misses).argmin(axis=1)
    ]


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
