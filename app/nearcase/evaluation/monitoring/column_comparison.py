"""How a site's columns differ from those of reference rows.

A difference is reported where it is both beyond chance and large enough to matter, since with enough rows
any two hospitals differ in everything.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import log, sqrt
from typing import Self

import numpy as np
from scipy.special import ndtri, rel_entr

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.kernels.arrays import Bools, Floats, Ints

# The chance that any column is marked, where none differs. It is small because drift is watched daily.
FALSE_ALARM = 0.002
# The least gap that matters, in the share of rows below some value, in some category, or missing.
SMALLEST_GAP = 0.2


@dataclass(frozen=True)
class ColumnSummary:
    """A figure is None where it would rest on under ten patients."""

    missing_share: float | None = None
    mean: float | None = None
    sd: float | None = None
    # By category, or `no` and `yes` for a flag, among the rows that have a value.
    shares: Mapping[str, float] | None = None


@dataclass(frozen=True)
class ColumnComparison:
    feature: str
    unit: str | None
    reference: ColumnSummary
    site: ColumnSummary
    values_differ: bool
    missingness_differs: bool


@dataclass(frozen=True, eq=False)
class FeatureColumn:
    """One feature's encoded values, with the patient that each belongs to."""

    values: Floats
    groups: Ints

    @classmethod
    def of(cls, cohort: Cohort, position: int) -> Self:
        return cls(np.ascontiguousarray(cohort.rows[:, position]), cohort.groups)

    def where(self, kept: Bools) -> Self:
        return type(self)(self.values[kept], self.groups[kept])

    def shares(self, levels: int) -> Floats:
        """The share of the values at each level, of shape (levels,)."""
        return np.bincount(self.values.astype(np.intp), minlength=levels) / len(self.values)

    @cached_property
    def recorded(self) -> Self:
        return self.where(~np.isnan(self.values))

    @cached_property
    def patients(self) -> int:
        return int(np.count_nonzero(np.bincount(self.groups)))

    @property
    def effective_sample_size(self) -> float:
        """The effective sample size, if a patient's visits are all alike (Kish 1965)."""
        visits = np.bincount(self.groups)
        return float(visits.sum() ** 2 / (visits @ visits))


def compare_columns(spec: Spec, reference: Cohort, site: Cohort) -> tuple[ColumnComparison, ...]:
    """One comparison for each feature that the model uses."""
    return tuple(
        ColumnComparison(
            feature.name, feature.unit, _summary(feature, first), _summary(feature, second), *tests
        )
        for feature, (first, second), tests in _tested(spec, reference, site)
    )


def differing_columns(spec: Spec, reference: Cohort, site: Cohort) -> Iterator[str]:
    """The names of those that differ in either way, each tested only when it is asked for."""
    return (feature.name for feature, _, tests in _tested(spec, reference, site) if any(tests))


def _tested(
    spec: Spec, reference: Cohort, site: Cohort
) -> Iterator[tuple[Feature, tuple[FeatureColumn, FeatureColumn], tuple[bool, bool]]]:
    """Each feature, its two columns, and whether their values and their missingness differ."""
    used = {position: feature for position, feature in enumerate(spec.features) if feature.used}
    chance = FALSE_ALARM / (2 * len(used))
    for position, feature in used.items():
        first, second = FeatureColumn.of(reference, position), FeatureColumn.of(site, position)
        gaps = [FeatureColumn(np.isnan(each.values).astype(float), each.groups) for each in (first, second)]
        values_differ = _differ(feature.kind, first.recorded, second.recorded, chance)
        yield feature, (first, second), (values_differ, _differ(Kind.FLAG, gaps[0], gaps[1], chance))


def _summary(feature: Feature, column: FeatureColumn) -> ColumnSummary:
    if column.patients < SMALLEST_GROUP:
        return ColumnSummary()
    recorded = column.recorded
    values, missing_share = recorded.values, 1 - len(recorded.values) / len(column.values)
    if recorded.patients < SMALLEST_GROUP:
        return ColumnSummary(missing_share)
    if feature.kind is Kind.NUMBER:
        return ColumnSummary(missing_share, float(values.mean()), float(values.std(ddof=1)))
    names = ["no", "yes"] if feature.kind is Kind.FLAG else [each.name for each in feature.categories]
    shares = recorded.shares(len(names))
    return ColumnSummary(missing_share, shares=dict(zip(names, shares.tolist(), strict=True)))


def _differ(kind: Kind, first: FeatureColumn, second: FeatureColumn, chance: float) -> bool:
    if min(first.patients, second.patients) < SMALLEST_GROUP:
        return False
    test = _numbers_differ if kind is Kind.NUMBER else _levels_differ
    return test(first, second, chance)


def _numbers_differ(first: FeatureColumn, second: FeatureColumn, chance: float) -> bool:
    """Whether they differ by the Kolmogorov-Smirnov test, which ties only make more cautious."""
    ordered = [np.sort(column.values) for column in (first, second)]
    # The widest gap lies at, or just below, a value of either column, so the shorter one's will do.
    edges = min(ordered, key=len)
    edges = np.concatenate([edges, np.nextafter(edges, -np.inf)])
    below = [values.searchsorted(edges, side="right") / len(values) for values in ordered]
    by_chance = sqrt(
        log(2 / chance) / 2 * (1 / first.effective_sample_size + 1 / second.effective_sample_size)
    )
    return bool(np.abs(below[0] - below[1]).max() >= max(SMALLEST_GAP, by_chance))


def _levels_differ(first: FeatureColumn, second: FeatureColumn, chance: float) -> bool:
    """Whether any level differs by the G test, which unlike chi-square holds for rare levels."""
    levels = int(max(first.values.max(), second.values.max())) + 1
    shares = np.array([first.shares(levels), second.shares(levels)])
    large = shares[:, np.abs(shares[0] - shares[1]) >= SMALLEST_GAP]
    if not large.size:
        return False
    sizes = np.array([first.effective_sample_size, second.effective_sample_size])
    pooled = np.average(large, axis=0, weights=sizes)
    deviance = 2 * sizes @ (rel_entr(large, pooled) + rel_entr(1 - large, 1 - pooled))
    return bool(deviance.max() > ndtri(chance / levels / 2) ** 2)
