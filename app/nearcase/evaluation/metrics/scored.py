"""Predictions beside what happened: the input of every metric."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt
from typing import Self

import numpy as np

from nearcase.kernels.arrays import Bools, Floats, Ints

Selection = Bools | Ints


def positions_of(selection: Selection) -> Ints:
    """The rows' numbers, by which several arrays are cut far sooner than by a mask."""
    return (
        np.flatnonzero(selection) if selection.dtype == np.bool_ else selection.astype(np.int64, copy=False)
    )


@dataclass(frozen=True, eq=False)
class CaseControl:
    """How a sample was drawn. Each array has the controls' entry, then the cases'."""

    weights: Floats
    sizes: Ints


@dataclass(frozen=True, eq=False)
class Scored:
    """Risks with 0/1 outcomes, a column of risks for each class with its position, or plain numbers."""

    predicted: Floats
    outcomes: Floats
    # One number, from 0 up, for each patient. Without it, every row is a patient of its own.
    groups: Ints | None = None
    # Of the whole sample, also in a part taken from it.
    case_control: CaseControl | None = None

    def __len__(self) -> int:
        return len(self.outcomes)

    def take(self, selection: Selection) -> Self:
        selection = positions_of(selection)
        groups = None if self.groups is None else self.groups[selection]
        return type(self)(self.predicted[selection], self.outcomes[selection], groups, self.case_control)

    def at_prevalence(self, prevalence: float | None) -> Self:
        """A case-control sample, weighted to stand for a population with this event rate."""
        if prevalence is None or self.events in (0, len(self)):
            return self
        sizes = np.array([len(self) - self.events, self.events])
        return replace(self, case_control=CaseControl(np.array([1 - prevalence, prevalence]) / sizes, sizes))

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of the population. They sum to 1."""
        weights = np.ones(len(self))
        if self.case_control:
            weights = self.case_control.weights[self.outcomes.astype(np.intp)]
        shares: Floats = weights / weights.sum()
        return shares

    @property
    def events(self) -> int:
        return int(self.outcomes.sum())

    @cached_property
    def patients(self) -> int:
        return len(self) if self.groups is None else int(np.count_nonzero(np.bincount(self.groups)))

    def patients_among(self, rows: Bools) -> int:
        return int(np.count_nonzero(rows if self.groups is None else np.bincount(self.groups, rows)))

    def mean_of_all(self, values: Floats | Bools) -> float:
        """The mean of what is known of every row, whatever became of it."""
        return self.mean(values)

    def mean(self, values: Floats | Bools) -> float:
        return float(self.shares @ values)

    def standard_error(self, influences: Floats) -> float:
        """The sandwich standard error of a figure, from how far each row moves it."""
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
