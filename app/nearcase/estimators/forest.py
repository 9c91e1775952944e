"""The forest of the recipes: growing it, laying it out as flat arrays, and its scikit-learn estimators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from nearcase.estimators.base import Classifier, Learner, Regressor
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.forest import LEAF_THRESHOLD, MOST_DEPTH, Forest

TREES = 300
# Bounds the time to grow a tree, and the size of a bundle.
MOST_ROWS_FOR_A_TREE = 4000


@dataclass(frozen=True, eq=False)
class GrownForest:
    forest: Forest
    # Each row's mean over the trees that never saw its patient.
    out_of_bag: Floats
    trees: Sequence[Any]


def grow_forest(
    training: TrainingSet, count: int, least_in_a_leaf: int = 1, depth: int = MOST_DEPTH
) -> GrownForest:
    """Breiman's (2001) forest, except that a bag draws whole patients, which scikit-learn's cannot."""
    random = np.random.RandomState(training.seed)
    z, patients = training.z.astype(np.float32), training.patients
    served = training.served.astype(np.float32)
    draws = max(int((patients.max() + 1) * min(1, MOST_ROWS_FOR_A_TREE / len(z))), 1)
    # On one-hot targets, squared error is Gini impurity.
    targets = training.likelihood.free_targets(training.targets)
    trees, values = [], []
    sums, votes = np.zeros_like(training.targets), np.zeros((len(z), 1))
    for _ in range(count):
        copies = np.bincount(random.randint(patients.max() + 1, size=draws), minlength=len(z))[patients]
        bag, out = copies.nonzero()[0], np.flatnonzero(copies == 0)
        tree = DecisionTreeRegressor(
            max_features="sqrt", min_samples_leaf=least_in_a_leaf, max_depth=depth, random_state=random
        )
        # Checking the arguments again for each tree would take longer than growing it.
        with config_context(skip_parameter_validation=True, assume_finite=True):
            tree.fit(z[bag], targets[bag], sample_weight=copies[bag].astype(np.float64), check_input=False)
        leaves = tree.apply(z[bag], check_input=False)
        trees.append(tree)
        values.append(_leaf_means(leaves, tree.tree_.node_count, training.targets[bag], copies[bag]))
        sums[out] += values[-1][tree.apply(served[out], check_input=False)]
        votes[out] += 1
    out_of_bag = np.where(votes > 0, sums / np.maximum(votes, 1), training.targets.mean(axis=0))
    return GrownForest(_flatten(trees, values), out_of_bag, trees)


def _leaf_means(leaves: Ints, nodes: int, targets: Floats, copies: Ints) -> Floats:
    """The mean targets at each node, which are 0 for those that are not leaves."""
    sums = np.column_stack([np.bincount(leaves, copies * column, nodes) for column in targets.T])
    return np.asarray(sums / np.maximum(np.bincount(leaves, copies, nodes), 1)[:, None])


def _flatten(trees: Sequence[Any], values: Sequence[Floats]) -> Forest:
    roots = np.cumsum([0, *(tree.tree_.node_count for tree in trees[:-1])])
    parts = map(_siblings_together, (tree.tree_ for tree in trees), values, roots)
    column, threshold, left, means = (np.concatenate(part) for part in zip(*parts, strict=True))
    return Forest(roots, column, threshold, left, np.ascontiguousarray(means.T))


def _siblings_together(tree: Any, values: Floats, root: int) -> tuple[Any, ...]:
    splits = tree.children_left >= 0
    order = np.append(0, np.column_stack([tree.children_left[splits], tree.children_right[splits]]))
    left = np.where(splits, 2 * splits.cumsum() - 1, order.argsort()) + root
    column, threshold = np.where(splits, tree.feature, 0), np.where(splits, tree.threshold, LEAF_THRESHOLD)
    return column[order], threshold[order], left[order], values[order]


class PatientForest(Learner):
    """A random forest (Breiman 2001) whose bags draw whole patients.

    After `fit`, `estimators_` holds the trees, and `out_of_bag_` each row's mean over those that never saw
    its patient.
    """

    def __init__(self, trees: int = TREES, least_in_a_leaf: int = 1) -> None:
        self.trees = trees
        self.least_in_a_leaf = least_in_a_leaf

    def _learn(self, training: TrainingSet) -> None:
        grown = grow_forest(training, self.trees, self.least_in_a_leaf)
        self.forest_, self.estimators_, self.out_of_bag_ = grown.forest, grown.trees, grown.out_of_bag

    def _means(self, z: Floats) -> Floats:
        return self.forest_.means(z)


class ForestClassifier(PatientForest, Classifier):
    """Gini trees."""


class ForestRegressor(PatientForest, Regressor):
    """Least-squares trees."""
