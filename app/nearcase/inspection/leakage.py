"""A column that alone nearly decides the outcome, as one recorded because of it does."""

from collections.abc import Container, Iterator, Mapping

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Kind, Spec
from nearcase.inspection.contrasts import ranks
from nearcase.inspection.findings import TableFinding, how_to_ignore
from nearcase.inspection.proposals import IF_KNOWN, is_in_catalogue, question_of_leaving_out
from nearcase.kernels.arrays import Floats
from nearcase.kernels.folds import Fold, deal_folds, in_row_order
from nearcase.specs.table_column import TableColumn
from nearcase.tasks import task_of

# A copy of the outcome with one row in twenty wrong explains 0.81.
SUSPECT_SHARE_EXPLAINED = 0.78
# A level or a grade often rests honestly on one column, as next year's eGFR does on this year's.
_SUSPECT_SHARE_OF_ANY = 0.95
_CLOSE_BEHIND = 0.8
_RESTATED, _RESTATED_IN_CODES = 0.98, 0.88
_FEW_CODES = 5
_BANDS = 16


def leakage(
    spec: Spec, cohort: Cohort, features: Mapping[str, TableColumn], suspects: Container[str]
) -> Iterator[TableFinding]:
    """A question for each of these features that gives the outcome away."""
    shares = _shares_explained(spec, cohort)
    numbers = {name for name, each in spec.by_name.items() if each.kind is Kind.NUMBER}
    for name, column in features.items():
        share = shares.get(name, 0.0)
        # An honest measurement that is so strong has others close behind it.
        rivals = [shares[each] for each in numbers - {name} if shares[each] < share]
        has_company = name in numbers and max(rivals, default=0) > _CLOSE_BEHIND * share
        is_often_honest = (
            has_company or is_in_catalogue(column.header) or not task_of(spec.outcome).reader.event
        )
        if share >= (_SUSPECT_SHARE_OF_ANY if is_often_honest else SUSPECT_SHARE_EXPLAINED):
            message = (
                f"it alone explains {share:.0%} of the outcome, which may be leakage. Is it recorded after "
                f"the outcome, or because of it? Then add {how_to_ignore(column.header)}. {IF_KNOWN}"
            )
            # A strong measurement or test may be honest. A nearly perfect match restates the outcome.
            is_coded = name not in numbers or len(column.counts) <= _FEW_CODES
            is_safe = name in suspects or share >= (_RESTATED_IN_CODES if is_coded else _RESTATED)
            yield question_of_leaving_out("leakage", column.header, message, is_safe)


def find_leaking_features(spec: Spec, cohort: Cohort) -> list[str]:
    """The features that alone nearly decide the outcome, in a cohort that is enough to train on."""
    return [
        name for name, share in _shares_explained(spec, cohort).items() if share >= SUSPECT_SHARE_EXPLAINED
    ]


def _shares_explained(spec: Spec, cohort: Cohort) -> dict[str, float]:
    task = task_of(spec.outcome)
    # Classes count alike, so that a rare event is no easier or harder to give away.
    weights = task.likelihood.balance(task.targets(cohort))
    # As ranks, so that a long tail does not hide a copy of a number.
    targets = np.column_stack([ranks(each) for each in task.likelihood.observed(task.targets(cohort)).T])
    folds = deal_folds(cohort.groups, cohort.outcomes)
    shares = [_share_explained(column, targets, weights, folds) for column in cohort.rows.T]
    return dict(zip(spec.by_name, shares, strict=True))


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
