"""The forest of the recipes as scikit-learn estimators."""

from nearcase.estimators.base import Classifier, Learner, Regressor
from nearcase.estimators.members.trees import TREES, Growth, grow_forest
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats


class PatientForest(Learner):
    """A random forest (Breiman 2001) whose bags draw whole patients.

    After `fit`, `estimators_` holds the trees, and `out_of_bag_` each row's mean over those that never saw
    its patient.
    """

    def __init__(self, trees: int = TREES, least_in_a_leaf: int = 1) -> None:
        self.trees = trees
        self.least_in_a_leaf = least_in_a_leaf

    def _learn(self, training: TrainingSet) -> None:
        grown = grow_forest(training, Growth(self.trees, self.least_in_a_leaf))
        self.forest_, self.estimators_, self.out_of_bag_ = grown.forest, grown.trees, grown.out_of_bag

    def _means(self, z: Floats) -> Floats:
        return self.forest_.means(z)


class ForestClassifier(PatientForest, Classifier):
    """Gini trees."""


class ForestRegressor(PatientForest, Regressor):
    """Least-squares trees."""
