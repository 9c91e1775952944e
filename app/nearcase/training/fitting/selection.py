"""Features that training leaves out. They stay in the spec, so that cases which hold them are still read."""

from collections.abc import Container, Iterator
from dataclasses import replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Kind, Spec
from nearcase.kernels.arrays import Floats
from nearcase.kernels.newton import Observations
from nearcase.kernels.standardiser import ABSENT
from nearcase.tasks import task_of
from nearcase.training.fitting.columns import plain_columns, present_values, shaped_columns

MOST_CORRELATION = 0.9
# Low, because a site that does record a feature can only teach the model one that it has kept.
LEAST_RECORDED = 5
# In standard errors. Chance alone takes an effect of nothing this far the wrong way once in 40 times.
CLEARLY_AGAINST = 1.96


def select_features(
    spec: Spec, cohort: Cohort, drop_correlated: bool, in_a_start: Container[str] = ()
) -> tuple[Spec, list[Notice]]:
    """The spec with `used` set afresh, whatever an earlier training set, and a note for each one left out.

    A feature that is `in_a_start` gets no note, since it still moves the score through that.
    """
    spec = replace(spec, features=tuple(replace(feature, used=True) for feature in spec.features))
    notes = []
    for rule in [_uninformative, *([_correlated] if drop_correlated else []), _against_direction]:
        for position, note in rule(spec, cohort):
            spec = _without(spec, position)
            if spec.features[position].name not in in_a_start:
                notes.append(note)
        if not any(feature.used for feature in spec.features):
            raise InvalidInput(f"No feature is left to train on. {note.message}")
    return with_fewest_features(spec, cohort.rows), notes


def with_fewest_features(spec: Spec, rows: Floats) -> Spec:
    """The spec with what a case needs: half the used features, or as many as the sparsest row has."""
    present = ~np.isnan(rows[:, [feature.used for feature in spec.features]])
    half, sparsest = -(-present.shape[1] // 2), int(present.sum(axis=1).min())
    return replace(spec, fewest_features=max(min(half, sparsest), 1))


def _without(spec: Spec, position: int) -> Spec:
    features = list(spec.features)
    features[position] = replace(features[position], used=False)
    return replace(spec, features=tuple(features))


def _uninformative(spec: Spec, cohort: Cohort) -> Iterator[tuple[int, Notice]]:
    for position, feature in enumerate(spec.features):
        distinct = len(present_values(cohort.rows[:, position]))
        if distinct < 2:
            cause = "is constant wherever it is recorded" if distinct else "is empty in every row"
            yield position, Notice("constant_column", f'"{feature.name}" {cause}, so it was left out.')
        elif np.count_nonzero(~np.isnan(cohort.rows[:, position])) < LEAST_RECORDED and not feature.keep:
            message = f'"{feature.name}" was left out: it is recorded in fewer than {LEAST_RECORDED} rows.'
            yield position, Notice("rarely_recorded", message)


def _correlated(spec: Spec, cohort: Cohort) -> Iterator[tuple[int, Notice]]:
    """The later of each closely correlated pair, unless it is kept or is a category of many columns."""
    columns = plain_columns(spec, cohort.rows)
    z, source = columns.transform(cohort.rows), columns.source
    may_go = (np.bincount(source)[source] == 1) & ~np.array([spec.features[at].keep for at in source])
    is_close = np.abs(z.T @ z / len(z)) > MOST_CORRELATION
    gone: set[int] = set()
    for earlier, later in np.argwhere(np.triu(is_close, k=1)):
        going, staying = (later, earlier) if may_go[later] else (earlier, later)
        if may_go[going] and not gone & {going, staying}:
            gone.add(going)
            message = (
                f'"{spec.features[source[going]].name}" was left out: its correlation with '
                f'"{spec.features[source[staying]].name}" is over {MOST_CORRELATION}. '
                "To use it all the same, set keep = true in the spec."
            )
            yield source[going], Notice("correlated", message)


def _against_direction(spec: Spec, cohort: Cohort) -> Iterator[tuple[int, Notice]]:
    """Features whose effect runs against their direction: one at a time, as each changes the others'."""
    task = task_of(spec.outcome)
    expected = np.array(
        [
            0
            if feature.direction is None or feature.keep or feature.kind is Kind.CATEGORY
            else feature.direction.sign
            for feature in spec.features
        ]
    )
    while expected.any() and any(feature.used for feature in spec.features):
        columns = shaped_columns(spec, cohort.rows)
        severity = task.trainer.severity_regression(
            cohort, np.column_stack([np.ones(len(cohort)), columns.transform(cohort.rows)])
        )
        if severity is None or severity.outcomes.std() == 0:
            return
        agreement = _effects(severity, cohort) * expected[columns.source] * (columns.level != ABSENT)
        if agreement.min() > -CLEARLY_AGAINST:
            return
        position = int(columns.source[agreement.argmin()])
        message = (
            f'"{spec.features[position].name}" was left out: here its effect clearly runs against its '
            "clinical direction, as happens when the ill are treated for it, so a patient who improved "
            "would score worse. To use it all the same, set keep = true in the spec."
        )
        yield position, Notice("against_direction", message)
        spec = _without(spec, position)


def _effects(severity: Observations, cohort: Cohort) -> Floats:
    """Each column's slope in a lightly penalised regression on all of them, in standard errors."""
    # A patient counts once, however many visits they made.
    row_weights = 1 / np.bincount(cohort.groups)[cohort.groups]
    observations = replace(severity, family=severity.family.refitted(1.0), row_weights=row_weights)
    mode = observations.mode(np.append(1e-9, np.ones(severity.design.shape[1] - 1)))
    dispersion = observations.with_dispersion_at(mode.weights, row_weights.sum()).family.dispersion
    return np.asarray(mode.weights / np.sqrt(np.linalg.inv(mode.curvature).diagonal() * dispersion))[1:]
