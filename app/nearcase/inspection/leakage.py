"""A column that alone nearly decides the outcome, as one recorded because of it does."""

from collections.abc import Iterator, Mapping

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec
from nearcase.inspection.findings import TableFinding, how_to_ignore, question_of_leaving_out
from nearcase.kernels.arrays import Floats
from nearcase.kernels.folds import Fold, deal_folds, in_row_order
from nearcase.tasks import task_of

# A copy of the outcome with one row in twenty wrong explains 0.81.
SUSPECT_SHARE_EXPLAINED = 0.78
# A level or a grade often rests honestly on one column, as next year's eGFR does on this year's.
SUSPECT_SHARE_WITHOUT_AN_EVENT = 0.95
_BANDS = 16


def leakage(spec: Spec, cohort: Cohort, headers: Mapping[str, str]) -> Iterator[TableFinding]:
    for name, share in find_leaking_features(spec, cohort).items():
        if task_of(spec.outcome).reader.event or share >= SUSPECT_SHARE_WITHOUT_AN_EVENT:
            message = (
                f"it alone explains {share:.0%} of the outcome, which may be leakage. Is it recorded after "
                f"the outcome, or because of it? Then add {how_to_ignore(headers[name])}. If it is known "
                "at scoring, list it under [features] in a spec."
            )
            yield question_of_leaving_out("leakage", headers[name], message)


def find_leaking_features(spec: Spec, cohort: Cohort) -> dict[str, float]:
    """The share of the outcome that each such feature explains, in a cohort that is enough to train on."""
    task = task_of(spec.outcome)
    # Classes count alike, so that a rare event is no easier or harder to give away.
    weights = task.likelihood.balance(task.targets(cohort))
    # As ranks, so that a long tail does not hide a copy of a number.
    targets = np.column_stack([_ranks(each) for each in task.likelihood.observed(task.targets(cohort)).T])
    folds = deal_folds(cohort.groups, cohort.outcomes)
    shares = [_share_explained(column, targets, weights, folds) for column in cohort.rows.T]
    return {
        name: share
        for name, share in zip(spec.by_name, shares, strict=True)
        if share >= SUSPECT_SHARE_EXPLAINED
    }


def _ranks(values: Floats) -> Floats:
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[positions])


def _share_explained(column: Floats, targets: Floats, weights: Floats, folds: list[Fold]) -> float:
    """Held-out R-squared of the mean in each band of values. Gaps are a band, since they can tell too."""
    distinct, bands = np.unique(column, return_inverse=True)
    if len(distinct) > 2 * _BANDS:
        sizes = np.bincount(bands, weights)
        bands = ((sizes.cumsum() - sizes / 2) / sizes.sum() * _BANDS).astype(np.int64)[bands]
        bands[np.isnan(column)] = _BANDS
    mean = np.average(targets, axis=0, weights=weights)
    weighted, count, parts = (targets - mean) * weights[:, None], bands.max() + 1, []
    for train, test in folds:
        sums = np.column_stack([np.bincount(bands[train], each, count) for each in weighted[train].T])
        sizes = np.maximum(np.bincount(bands[train], weights[train], count), np.finfo(np.float64).tiny)
        parts.append((sums / sizes[:, None])[bands[test]])
    errors = (mean + in_row_order(folds, parts) - targets) ** 2
    return 1 - float(weights @ errors.sum(axis=1)) / float(weights @ ((targets - mean) ** 2).sum(axis=1))
