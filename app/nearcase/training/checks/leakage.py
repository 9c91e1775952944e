"""A column that alone nearly decides the outcome was often recorded after it, or because of it."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Spec
from nearcase.kernels.arrays import Floats
from nearcase.kernels.folds import Fold, in_row_order
from nearcase.tasks import task_of
from nearcase.training.validation.folds import make_folds

# A copy of the outcome with one row in twenty wrong explains 0.81.
SUSPECT_SHARE_EXPLAINED = 0.78


def leakage_warnings(spec: Spec, cohort: Cohort) -> tuple[Notice, ...]:
    """A warning for each such column of a cohort that is enough to train on."""
    task = task_of(spec.outcome)
    # Classes count alike, so that a rare event is no easier or harder to give away.
    weights = task.likelihood.balance(task.targets(cohort))
    targets = task.likelihood.free_targets(task.targets(cohort))
    folds = make_folds(cohort, count=2)
    return tuple(
        Notice(
            "leakage",
            f'Possible leakage: the column "{feature.name}" alone nearly decides the outcome. If it is '
            "recorded after the outcome or because of it, leave it out: the model would fail in use.",
        )
        for feature, column in zip(spec.features, cohort.rows.T, strict=True)
        if _share_explained(column, targets, weights, folds) >= SUSPECT_SHARE_EXPLAINED
    )


def _share_explained(column: Floats, targets: Floats, weights: Floats, folds: list[Fold]) -> float:
    """Held-out R-squared of a small tree, which also finds an outcome that shows in the column's gaps."""
    # Ranks survive the tree's cast to single precision. Gaps share the last one.
    ranks = np.unique(column, return_inverse=True)[1][:, None]
    tree = DecisionTreeRegressor(max_leaf_nodes=12, min_samples_leaf=3, min_weight_fraction_leaf=0.02)
    parts = [
        tree.fit(ranks[fold.train], targets[fold.train], weights[fold.train]).predict(ranks[fold.test])
        for fold in folds
    ]
    errors = (in_row_order(folds, parts).reshape(targets.shape) - targets) ** 2
    spread = (targets - np.average(targets, axis=0, weights=weights)) ** 2
    return 1 - float(weights @ errors.sum(axis=1)) / float(weights @ spread.sum(axis=1))
