"""Predictions beside what happened: the input of every metric."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import sqrt
from typing import Self, TypeVar

import numpy as np

from nearcase.kernels.arrays import Bools, Floats, Ints

Selection = Bools | Ints
Rows = TypeVar("Rows", bound="Predictions")


@dataclass(frozen=True, eq=False)
class CaseControl:
    """How a sample was drawn. Each array has the controls' entry, then the cases'."""

    weights: Floats
    sizes: Ints


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's predictions for some rows, each with its outcome."""

    # Risks or numbers, shape (rows,), or each class's probability, shape (rows, classes).
    predicted: Floats
    # 0 or 1, the number, or the class's position. Shape (rows,).
    outcomes: Floats
    # One number, from 0 up, for each patient. Without it, every row is a patient of its own.
    groups: Ints | None = None
    # Of the whole sample, also in a part taken from it.
    case_control: CaseControl | None = None
    # For a number, the low and high end of its prediction interval. Shape (rows, 2).
    interval_ends: Floats | None = None
    # Only for a reader who holds the rows anyway.
    shows_small_groups: bool = False

    def __len__(self) -> int:
        return len(self.outcomes)

    def take(self, selection: Selection) -> Self:
        """The rows at these positions, or under this mask."""
        # Positions cut several arrays far sooner than a mask does.
        rows = np.flatnonzero(selection) if selection.dtype == np.bool_ else selection
        parts = {each.name: getattr(self, each.name) for each in fields(self)}
        arrays = [name for name, part in parts.items() if isinstance(part, np.ndarray)]
        return replace(self, **{name: parts[name].take(rows, axis=0) for name in arrays})

    def at_prevalence(self, prevalence: float | None) -> Self:
        """A case-control sample, weighted to stand for a population with this event rate."""
        if prevalence is None or self.events in (0, len(self)):
            return self
        sizes = np.array([len(self) - self.events, self.events])
        return replace(self, case_control=CaseControl(np.array([1 - prevalence, prevalence]) / sizes, sizes))

    def ignoring_censoring(self) -> "Predictions":
        """The same rows, among which one that was censored counts like any other."""
        return self

    def stratified(self, strata: Ints) -> Self:
        """The same rows, with any censoring allowed for within each stratum. `strata` has shape (rows,)."""
        return self

    @cached_property
    def weights(self) -> Floats:
        """Each row's share of the population, shape (rows,). They sum to 1."""
        weights = np.ones(len(self))
        if self.case_control:
            weights = self.case_control.weights[self.outcomes.astype(np.intp)]
        return np.asarray(weights / weights.sum())

    @property
    def events(self) -> int:
        return int(self.outcomes.sum())

    @cached_property
    def patients(self) -> int:
        return len(self) if self.groups is None else int(np.count_nonzero(np.bincount(self.groups)))

    def patients_among(self, rows: Bools) -> int:
        """The number of patients who have a row under this mask."""
        return int(np.count_nonzero(rows if self.groups is None else np.bincount(self.groups, rows)))

    def mean_of_all(self, values: Floats | Bools) -> float:
        """The mean of what is known of every row, whatever became of it."""
        return self.mean(values)

    def mean(self, values: Floats | Bools) -> float:
        """The weighted mean of values of shape (rows,)."""
        return float(self.weights @ values)

    def standard_error(self, influences: Floats) -> float:
        """The sandwich standard error of a figure, from each row's influence on it, shape (rows,)."""
        variance = float(influences @ influences)
        if self.groups is not None:
            # A patient's visits err together. With few patients their sums can cancel by chance.
            by_patient = np.bincount(self.groups, influences)
            variance = max(variance, float(by_patient @ by_patient))
        if self.case_control:
            # The numbers of cases and of controls were chosen, so they do not vary from sample to sample.
            by_outcome = np.bincount(self.outcomes.astype(np.intp), influences, minlength=2)
            variance -= float(by_outcome**2 @ (1 / self.case_control.sizes))
        return sqrt(max(variance, 0.0))
