"""A plain ridge regression, whose link is a straight line in the columns, so its slopes can be read."""

from dataclasses import dataclass, replace

import numpy as np

from nearcase.estimators.members.regression import FOLDS, variance_prior, with_intercept
from nearcase.estimators.members.ridge import Ridge
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats


@dataclass(frozen=True, eq=False)
class LinearFit:
    intercept: Floats
    # Shaped (columns, outputs).
    slopes: Floats
    # The posterior covariance of each output's slopes. The reference class has none.
    covariances: dict[int, Floats]
    held_out: Floats


def fit_linear(training: TrainingSet, reference: int) -> LinearFit:
    """The regression. With classes, each one's output is its log odds against the `reference` class."""
    likelihood, targets = training.likelihood, training.targets
    design, served = with_intercept(training.z), with_intercept(training.served)
    weights, covariances = np.zeros((design.shape[1], likelihood.outputs(targets))), {}
    held_out, (centre, spread) = np.zeros((len(design), weights.shape[1])), likelihood.units(targets)
    # A patient counts once in the covariance, however many visits they made.
    once = 1 / np.bincount(training.groups)[training.groups]
    for output, observations in likelihood.regressions_by_output(design, targets, reference).items():
        ridge = Ridge.by_evidence(observations, variance_prior(training.z, observations))
        weights[:, output] = mode = ridge.solve()
        for kept, held in training.folds(FOLDS):
            held_out[held, output] = served[held] @ ridge.solve(kept, mode)
        by_patient = replace(ridge.observations, row_weights=observations.row_weights * once)
        curvature = likelihood.information(by_patient, mode, targets) + np.diag(1 / ridge.variances)
        covariances[output] = np.linalg.inv(curvature)[1:, 1:] * spread**2
    return LinearFit(
        centre + spread * weights[0], spread * weights[1:], covariances, centre + spread * held_out
    )
