"""Cases and samples as the arrays that models work on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearcase.domain.cases.bounds import Bound, Bounds, at_limits
from nearcase.domain.cases.case import Sample, Value
from nearcase.domain.cases.values import possible_range
from nearcase.domain.spec import Feature, Spec, positions_of
from nearcase.domain.spec.units import extremes_of


def encode(spec: Spec, cases: Sequence[Mapping[str, Value]]) -> NDArray[np.float64]:
    """The cases as an array of shape (cases, features).

    A category becomes its position in the spec, and a gap or a bound NaN.
    """
    columns = spec.category_positions
    rows = [
        [
            positions.get(case.get(name), nan) if positions else case.get(name, nan)
            for name, positions in columns
        ]
        for case in cases
    ]
    try:
        return np.array(rows, dtype=np.float64).reshape(len(cases), len(columns))
    except ValueError:
        # Only a bound is still text, so cases without any pay nothing for the search.
        return _with_bounds(spec, np.array(rows, dtype=object))


def _with_bounds(spec: Spec, values: NDArray[np.object_]) -> NDArray[np.float64]:
    cells = np.array([[isinstance(value, str) for value in row] for row in values])
    bounds = [Bound.of(text) for text in values[cells]]
    features = [spec.features[at] for at in cells.nonzero()[1].tolist()]
    limits = np.array([bound.limit for bound in bounds])
    far_ends = np.array(list(map(_far_end, bounds, features)))
    return Bounds(cells, limits, far_ends).written_into(np.where(cells, nan, values).astype(np.float64))


def _far_end(bound: Bound, feature: Feature) -> float:
    """The end of the feature's range or, for a limit that only the sickest pass, its extreme."""
    low, high = possible_range(feature)
    if bound.is_upper:
        return low if bound.limit > low else min(low, extremes_of(feature)[0])
    return high if bound.limit < high else max(high, extremes_of(feature)[1])


@dataclass(frozen=True, eq=False)
class Cohort:
    """Encoded samples. An outcome is 0 or 1, a class's position in the spec, or the number."""

    rows: NDArray[np.float64]
    outcomes: NDArray[np.float64]
    patient_ids: tuple[str | None, ...]
    # How long each row was followed, where the spec has a time column.
    days: NDArray[np.float64] | None = None

    @classmethod
    def of(cls, spec: Spec, samples: Sequence[Sample]) -> Self:
        """The samples, encoded in their order."""
        positions = positions_of(spec.outcome.classes)
        outcomes = [positions.get(sample.outcome, sample.outcome) for sample in samples]
        return cls(
            encode(spec, [sample.case.features for sample in samples]),
            np.array(outcomes, dtype=np.float64),
            tuple(sample.case.patient_id for sample in samples),
            np.array([sample.days for sample in samples], dtype=np.float64)
            if spec.outcome.time_column
            else None,
        )

    def __len__(self) -> int:
        return len(self.outcomes)

    def __add__(self, other: Self) -> Self:
        rows = np.concatenate([self.rows, other.rows])
        outcomes = np.concatenate([self.outcomes, other.outcomes])
        days = None if self.days is None or other.days is None else np.concatenate([self.days, other.days])
        return type(self)(rows, outcomes, self.patient_ids + other.patient_ids, days)

    def take(self, positions: NDArray[np.integer[Any]]) -> Self:
        """The cohort of the rows at these positions."""
        patient_ids = tuple(map(self.patient_ids.__getitem__, positions.tolist()))
        days = None if self.days is None else self.days[positions]
        return type(self)(self.rows[positions], self.outcomes[positions], patient_ids, days)

    @cached_property
    def at_limits(self) -> Self:
        """The cohort with each bound at its limit."""
        return replace(self, rows=at_limits(self.rows))

    @property
    def table(self) -> NDArray[np.float64]:
        """The features, the outcome and any days of follow-up, of shape (rows, features + 1 or 2)."""
        days = [] if self.days is None else [self.days]
        return np.column_stack([at_limits(self.rows), self.outcomes, *days])

    def patients(self, among: NDArray[np.bool_] | NDArray[np.int64] | None = None) -> int:
        """The number of patients in all the rows, or in some."""
        return len(np.unique(self.groups if among is None else self.groups[among]))

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """The first row of each row's patient, of shape (rows,). An unnamed row is a patient of its own."""
        rows = np.arange(len(self.patient_ids))
        if not any(self.patient_ids):
            return rows
        # Backwards, so that each patient's first row is the one that stays.
        first_rows = dict(zip(reversed(self.patient_ids), reversed(range(len(rows))), strict=True)) | {
            None: -1
        }
        groups = np.fromiter(map(first_rows.__getitem__, self.patient_ids), np.int64, len(rows))
        return np.where(groups < 0, rows, groups)
