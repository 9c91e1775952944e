"""What scikit-learn asks of a classifier and a regressor, written once for all of ours.

An estimator supplies `_learn(training)` and `_means(z)`, on one-hot classes or one column of numbers.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats
from nearcase.kernels.likelihood import Likelihood
from nearcase.tasks.classes import Categorical
from nearcase.tasks.number import Gaussian


class Learner(BaseEstimator):
    _likelihood: Likelihood

    def _learn(self, training: TrainingSet) -> None:
        raise NotImplementedError

    def _means(self, z: Floats) -> Floats:
        raise NotImplementedError

    def _fit(self, z: Floats, targets: Floats, groups: ArrayLike | None) -> Self:
        check_consistent_length(z, groups)
        patients = np.arange(len(z)) if groups is None else np.unique(groups, return_inverse=True)[1]
        if patients.max() == 0:
            raise ValueError("Fitting needs at least two patients, but got 1 sample or 1 group.")
        self._learn(TrainingSet(self._likelihood, z.copy(), targets, patients))
        return self

    def _predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._means(validate_data(self, X, dtype=np.float64, reset=False))


class Classifier(ClassifierMixin, Learner):
    _likelihood = Categorical()

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """The fitted estimator. `groups` names each row's patient, whose rows are left out together."""
        z, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, positions = np.unique(labels, return_inverse=True)
        if len(self.classes_) == 1:
            raise ValueError("Fitting needs at least two classes, but y has only one class.")
        return self._fit(z, np.eye(len(self.classes_))[positions], groups)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each class's probability, in the order of `classes_`. Shape (rows, classes)."""
        return self._predict(X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likeliest class of each row, of shape (rows,)."""
        likeliest = self._predict(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class Regressor(RegressorMixin, Learner):
    _likelihood = Gaussian()

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """The fitted estimator. `groups` names each row's patient, whose rows are left out together."""
        z, numbers = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        return self._fit(z, numbers.astype(np.float64)[:, None], groups)

    def predict(self, X: ArrayLike) -> Floats:
        """Each row's estimate, of shape (rows,)."""
        return self._predict(X)[:, 0]
