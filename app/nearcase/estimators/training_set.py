"""The rows that a member learns from, and their folds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.folds import FOLDS, Fold, deal_folds, in_row_order
from nearcase.kernels.likelihood import Likelihood


@dataclass(frozen=True, eq=False)
class TrainingSet:
    likelihood: Likelihood
    z: Floats
    targets: Floats
    # One number for each patient. No row is ever judged by a fit that saw its patient.
    groups: Ints
    seed: int = 0
    # The columns as a score would have them, where training filled its gaps otherwise.
    as_served: Floats | None = None

    @property
    def served(self) -> Floats:
        """The columns that held-out links are taken on. Shape (rows, columns)."""
        return self.z if self.as_served is None else self.as_served

    def __len__(self) -> int:
        return len(self.z)

    def take(self, rows: Ints) -> Self:
        """The set of the rows at these positions."""
        return replace(
            self, z=self.z[rows], targets=self.targets[rows], groups=self.groups[rows], as_served=None
        )

    def subsample(self, count: int) -> Self:
        """The set itself or, if it has more rows, a random sample of `count`."""
        if len(self) <= count:
            return self
        return self.take(np.random.default_rng(self.seed).choice(len(self), count, replace=False))

    @cached_property
    def patients(self) -> Ints:
        """The groups, numbered from 0 without holes. Shape (rows,)."""
        return np.unique(self.groups, return_inverse=True)[1].astype(np.int64)

    def folds(self, count: int = FOLDS) -> list[Fold]:
        """Folds that keep a patient's rows together, and share out the outcomes."""
        return deal_folds(self.groups, self.likelihood.levels(self.targets), count, self.seed)

    def held_out(self, link_of: Callable[[Self, Floats], Floats]) -> Floats:
        """Each row's link, of shape (rows, outputs), by `link_of(other patients' rows, z)`."""
        folds = self.folds()
        return in_row_order(folds, [link_of(self.take(fold.train), self.served[fold.test]) for fold in folds])
