"""Predictions beside what happened: the input of every metric."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nearcase.kernels.arrays import Bools, Floats, Ints

Selection = Bools | Ints


@dataclass(frozen=True, eq=False)
class Scored:
    """Risks with 0/1 outcomes, a column of risks for each class with its position, or plain numbers."""

    predicted: Floats
    outcomes: Floats
    # One number, from 0 up, for each patient. Without it, every row is a patient of its own.
    groups: Ints | None = None
    # Set by `at_prevalence` alone.
    case_control_weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.outcomes)

    def take(self, selection: Selection) -> Self:
        groups, weights = self.groups, self.case_control_weights
        return type(self)(
            self.predicted[selection],
            self.outcomes[selection],
            None if groups is None else groups[selection],
            None if weights is None else weights[selection],
        )

    def at_prevalence(self, prevalence: float | None) -> Self:
        """A case-control sample, weighted to stand for a population with this event rate."""
        rate = float(self.outcomes.mean())
        if prevalence is None or rate in (0, 1):
            return self
        weights = np.where(self.outcomes == 1, prevalence / rate, (1 - prevalence) / (1 - rate))
        return replace(self, case_control_weights=weights)

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of the population. They sum to 1."""
        weights = np.ones(len(self)) if self.case_control_weights is None else self.case_control_weights
        shares: Floats = weights / weights.sum()
        return shares

    @property
    def events(self) -> int:
        return int(self.outcomes.sum())

    @property
    def patients(self) -> int:
        return len(self) if self.groups is None else int(np.count_nonzero(np.bincount(self.groups)))

    def mean(self, values: Floats | Bools) -> float:
        return float(self.shares @ values)

    def standard_error(self, influences: Floats) -> float:
        """The sandwich standard error of a figure, from how far each row moves it."""
        if self.case_control_weights is not None:
            # The numbers of cases and of controls were chosen, so they do not vary from sample to sample.
            events = self.outcomes.astype(np.intp)
            means = np.bincount(events, influences) / np.maximum(np.bincount(events), 1)
            influences = influences - means[events]
        variance = float(influences @ influences)
        if self.groups is not None:
            # A patient's visits err together. With few patients their sums can cancel by chance.
            by_patient = np.bincount(self.groups, influences)
            variance = max(variance, float(by_patient @ by_patient))
        return float(np.sqrt(variance))
