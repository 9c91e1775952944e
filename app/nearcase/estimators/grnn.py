"""The general regression neural network (Specht 1991) as scikit-learn estimators."""

from typing import Literal

import numpy as np

from nearcase.estimators.base import Classifier, Learner, Regressor
from nearcase.estimators.members.bandwidths import choose_sigma, learn_bandwidths
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats
from nearcase.kernels.grnn import Memory, PointOwners


class GRNN(Learner):
    """Predicts the mean of the remembered outcomes, weighted by exp(-|x - x_i|^2 / (2 sigma^2)).

    `sigma` is a number; or "grid", for the textbook's search by leave-one-out score; or "learned", for one
    bandwidth a column, fitted on leave-one-out loss together with a straight line that undoes the kernel's
    pull towards the mean. Both searches expect standardised columns.

    After `fit`, `sigma_` holds each column's bandwidth, and `link_` that line or None.
    """

    def __init__(self, sigma: float | Literal["grid", "learned"] = "learned") -> None:
        self.sigma = sigma

    def _learn(self, training: TrainingSet) -> None:
        self.training_ = training
        plain = Memory.of(training.z, training.targets, np.ones(training.z.shape[1]))
        self.link_ = learn_bandwidths(training) if self.sigma == "learned" else None
        if self.link_ is not None:
            self.memory_ = Memory.of(training.z, training.targets, self.link_.scales)
        elif self.sigma == "grid":
            self.memory_ = plain.at_sigma(
                choose_sigma(training, plain, PointOwners.of(training.groups)).chosen
            )
        elif not isinstance(self.sigma, str) and 0 < self.sigma < np.inf:
            self.memory_ = plain.at_sigma(self.sigma)
        else:
            raise ValueError(f'sigma must be a number above 0, "grid" or "learned", not {self.sigma!r}.')
        self.sigma_ = 1 / self.memory_.scales

    def _means(self, z: Floats) -> Floats:
        means = self.memory_.query(z)[0]
        if self.link_ is None:
            return means
        return self._likelihood.mean_of(self.link_.gain * self._likelihood.link_of(means) + self.link_.offset)


class GRNNClassifier(GRNN, Classifier):
    """A GRNN on one-hot classes. No held-out rows calibrate its probabilities: exporting it does that."""


class GRNNRegressor(GRNN, Regressor):
    """A GRNN on a number."""
