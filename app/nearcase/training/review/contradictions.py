"""Rows whose outcome is at odds with that of the rows most like them."""

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Feature, Kind, Spec, TaskKind
from nearcase.evaluation.metrics.risk import squared_errors
from nearcase.evaluation.metrics.scored import Scored
from nearcase.kernels.arrays import Floats, Ints
from nearcase.training.review.leave_one_out import LeaveOneOut
from nearcase.training.review.outliers import Suspect, robust_spread

SUSPECT_PROBABILITY = 0.25
SUSPECT_ODDS_RATIO = 0.5
SUSPECT_DEVIATIONS = 2.5


def contradictions(spec: Spec, others: LeaveOneOut, scored: Scored) -> list[Suspect]:
    """`scored` holds each row's leave-one-out prediction."""
    severities, reasons = (
        _far_off(scored) if spec.outcome.task is TaskKind.NUMBER else _unlikely(spec, scored)
    )
    positions = np.flatnonzero(severities > 1)
    if not positions.size:
        return []
    return [
        Suspect(int(row), float(severities[row]), f'{reasons[row]}, and "{feature.name}" fits it least.')
        for row, feature in zip(positions, _most_to_blame(spec, others, positions), strict=True)
    ]


def _unlikely(spec: Spec, scored: Scored) -> tuple[Floats, list[str]]:
    labels, risks = scored.outcomes.astype(np.intp), scored.predicted
    names = [each.name for each in spec.outcome.classes]
    by_class = risks if risks.ndim == 2 else np.column_stack([1 - risks, risks])
    chances, priors = by_class[np.arange(len(labels)), labels], np.bincount(labels)[labels] / len(labels)
    # A rare event is unlikely for nearly everyone, so a label must also be less likely here than overall.
    stands_out = chances * (1 - priors) < SUSPECT_ODDS_RATIO * (1 - chances) * priors
    reasons = [
        f'Label contradicted: similar rows give "{names[label]}" a probability of {chance:.2g}'
        for label, chance in zip(labels, chances, strict=True)
    ]
    return stands_out * np.log(chances) / np.log(SUSPECT_PROBABILITY), reasons


def _far_off(scored: Scored) -> tuple[Floats, list[str]]:
    errors = scored.outcomes - scored.predicted
    deviations = errors / (robust_spread(errors) or 1.0)
    reasons = [
        f"Outcome contradicted: it is {abs(deviation):.1f} standard deviations "
        f"{'above' if deviation > 0 else 'below'} what similar rows suggest"
        for deviation in deviations
    ]
    return np.abs(deviations) / SUSPECT_DEVIATIONS, reasons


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
    bands = cohort.outcomes
    if spec.outcome.task is TaskKind.NUMBER:
        bands = np.searchsorted(np.quantile(bands, [0.2, 0.4, 0.6, 0.8]), bands).astype(np.float64)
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
