"""The default model: a GRNN, a ridge regression and a random forest, stacked on held-out links."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nearcase.estimators.base import Classifier, Learner, Regressor
from nearcase.estimators.forest import MOST_ROWS_FOR_A_TREE, TREES, grow_forest
from nearcase.estimators.members.calibration import CalibratedEnsemble, calibrate, learnt_grnn, stack
from nearcase.estimators.members.regression import fit_regression
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats
from nearcase.kernels.ensemble import Ensemble

# Where the stack's weights start. On small clinical tables the regression is the hardest member to beat.
EXPECTED_WEIGHTS = {"GRNN": 0.2, "regression": 0.55, "forest": 0.25}
# Up to 1,000 rows. Deeper trees are no more accurate there, and every level is paid for in every score.
DEPTH = 8


def blend(training: TrainingSet, trees: int = TREES) -> tuple[CalibratedEnsemble, dict[str, float]]:
    """The blend, and each member's weight in it."""
    doublings = max(math.ceil(math.log2(min(len(training), MOST_ROWS_FOR_A_TREE) / 1000)), 0)
    with ThreadPoolExecutor(1) as other_core:
        growing = other_core.submit(
            grow_forest, training, trees, training.likelihood.least_in_a_leaf, DEPTH + doublings
        )
        grnn = learnt_grnn(training)
        regression, regression_link = fit_regression(training)
    grown = growing.result()
    forest = calibrate(training.likelihood.link_of(grown.out_of_bag), training)
    links = [grnn.held_out, regression_link, forest.held_out]
    stacked = stack(links, training, np.array([*EXPECTED_WEIGHTS.values()]))
    weights = dict(zip(EXPECTED_WEIGHTS, stacked.weights.tolist(), strict=True))
    ensemble = Ensemble(
        intercept=stacked.intercept
        + weights["GRNN"] * grnn.ensemble.intercept
        + weights["forest"] * forest.intercept,
        memory=grnn.ensemble.memory,
        memory_weight=weights["GRNN"] * grnn.ensemble.memory_weight,
        forest=grown.forest,
        forest_weight=weights["forest"] * float(forest.weights[0]),
        regression=regression,
        regression_weight=weights["regression"],
    )
    return CalibratedEnsemble(ensemble, stacked.held_out, grnn.owners), weights


class Blend(Learner):
    """The `blend` recipe on standardised columns. After `fit`, `weights_` holds each member's weight."""

    def __init__(self, trees: int = TREES) -> None:
        self.trees = trees

    def _learn(self, training: TrainingSet) -> None:
        calibrated, self.weights_ = blend(training, self.trees)
        self.ensemble_ = calibrated.ensemble

    def _means(self, z: Floats) -> Floats:
        memory_means = self.ensemble_.memory.query(z)[0]
        return self._likelihood.mean_of(self.ensemble_.link(self._likelihood, z, memory_means))


class BlendClassifier(Blend, Classifier):
    """A blend whose probabilities are calibrated on held-out rows."""


class BlendRegressor(Blend, Regressor):
    """A blend on a number."""
