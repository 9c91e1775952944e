"""The loss that bandwidths and stack weights are fitted on."""

import numpy as np

from nearcase.kernels.arrays import Floats
from nearcase.kernels.links import mean_of

# Added to a mean squared error of standardised numbers, so that a perfect fit has a finite loss.
LEAST_VARIANCE = 1e-8


def loss_and_slope(link: Floats, targets: Floats) -> tuple[float, Floats]:
    """The negative log-likelihood, and its derivative by each link.

    For a number the noise is normal with the variance that fits best, so priors weigh the same in any unit.
    """
    if targets.shape[1] == 1:
        errors = link - targets
        variance = float(np.mean(errors**2)) + LEAST_VARIANCE
        return 0.5 * len(errors) * float(np.log(variance)), errors / variance
    probabilities = mean_of(link)
    likelihoods = np.maximum(np.vecdot(probabilities, targets), np.finfo(np.float64).tiny)
    return -float(np.log(likelihoods).sum()), probabilities - targets


def units_of(targets: Floats) -> tuple[float, float]:
    """The centre and spread that standardise a number. Classes need none."""
    if targets.shape[1] > 1:
        return 0.0, 1.0
    return float(targets.mean()), float(targets.std()) or 1.0
