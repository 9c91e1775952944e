"""Dividing rows so that no patient is judged by a fit that saw them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearcase.kernels.arrays import Floats, Ints

FOLDS = 5


class Fold(NamedTuple):
    """Positions of rows."""

    train: Ints
    test: Ints


def deal_folds(groups: Ints, levels: Floats, count: int = FOLDS, seed: int = 0) -> list[Fold]:
    """Folds that test every row once, keep each group's rows together, and share out the levels evenly.

    Patients are shuffled, sorted by their mean level and dealt in turn. scikit-learn's StratifiedGroupKFold
    takes ten seconds over 50,000 patients, and only takes classes.
    """
    patients = np.unique(groups, return_inverse=True)[1]
    means = np.bincount(patients, levels) / np.bincount(patients)
    shuffled = np.random.default_rng(seed).permutation(len(means))
    fold_of_patient = np.empty(len(means), dtype=np.int64)
    fold_of_patient[shuffled[means[shuffled].argsort(kind="stable")]] = np.arange(len(means)) % count
    folds = fold_of_patient[patients]
    return [Fold(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def in_row_order(folds: Sequence[Fold], parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """One array, from what was predicted for each fold's test rows."""
    return np.concatenate(parts)[np.argsort(np.concatenate([fold.test for fold in folds]))]
