"""The rows that a member learns from, and their folds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.folds import FOLDS, Fold, deal, in_row_order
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
        """The columns that held-out links are taken on."""
        return self.z if self.as_served is None else self.as_served

    def __len__(self) -> int:
        return len(self.z)

    def take(self, rows: Ints) -> Self:
        return replace(
            self, z=self.z[rows], targets=self.targets[rows], groups=self.groups[rows], as_served=None
        )

    def at_most(self, count: int) -> Self:
        if len(self) <= count:
            return self
        return self.take(np.random.default_rng(self.seed).choice(len(self), count, replace=False))

    @cached_property
    def patients(self) -> Ints:
        """The groups, numbered from 0 without holes."""
        return np.unique(self.groups, return_inverse=True)[1].astype(np.int64)

    def folds(self, count: int = FOLDS) -> list[Fold]:
        return deal(self.groups, self.likelihood.levels(self.targets), count, self.seed)

    def held_out(self, link_of: Callable[[Self, Floats], Floats]) -> Floats:
        """Each row's link, by `link_of(rows to fit on, z)`, from a fit that never saw its patient."""
        folds = self.folds()
        return in_row_order(folds, [link_of(self.take(fold.train), self.served[fold.test]) for fold in folds])
