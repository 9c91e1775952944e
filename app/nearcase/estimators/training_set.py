"""The rows that a member learns from, and their folds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearcase.kernels.arrays import Floats, Ints

FOLDS = 5


@dataclass(frozen=True, eq=False)
class TrainingSet:
    z: Floats
    # A one-hot column for each class, or one column with a number.
    targets: Floats
    # One number for each patient. No row is ever judged by a fit that saw its patient.
    groups: Ints
    seed: int = 0

    def __len__(self) -> int:
        return len(self.z)

    @property
    def is_number(self) -> bool:
        return bool(self.targets.shape[1] == 1)

    def take(self, rows: Ints) -> Self:
        return type(self)(self.z[rows], self.targets[rows], self.groups[rows], self.seed)

    def at_most(self, count: int) -> Self:
        if len(self) <= count:
            return self
        return self.take(np.random.default_rng(self.seed).choice(len(self), count, replace=False))

    @cached_property
    def patients(self) -> Ints:
        """The groups, numbered from 0 without holes."""
        return np.unique(self.groups, return_inverse=True)[1].astype(np.int64)

    def folds(self, count: int = FOLDS) -> Iterator[tuple[Ints, Ints]]:
        """Rows to fit on and rows held out, with each patient on one side and outcomes spread evenly."""
        levels = self.targets[:, 0] if self.is_number else self.targets.argmax(axis=1)
        means = np.bincount(self.patients, levels) / np.bincount(self.patients)
        shuffled = np.random.default_rng(self.seed).permutation(len(means))
        fold_of_patient = np.empty(len(means), dtype=np.int64)
        fold_of_patient[shuffled[means[shuffled].argsort(kind="stable")]] = np.arange(len(means)) % count
        folds = fold_of_patient[self.patients]
        for fold in np.unique(folds):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
