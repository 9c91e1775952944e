"""What is left of a normal distribution once some of its values are known to lie within ranges."""

import numpy as np
from scipy.special import log_ndtr

from nearcase.kernels.arrays import Floats

# In standard deviations. Past these, rounding would swamp the moments, which hardly change any more.
FARTHEST = 30.0
NARROWEST = 1e-3


def truncated_moments(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of a standard normal between `low` and `high`, each shaped as those."""
    # The lower tail is the one that keeps its digits, so a range in the upper one is mirrored.
    sign = np.where(low + high > 0, -1.0, 1.0)
    low, high = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
    b = np.clip(high, -FARTHEST, FARTHEST)
    shift = np.minimum(high - b, 0)
    a = np.clip(low - shift, -2 * FARTHEST, b - NARROWEST)
    log_mass = log_ndtr(b) + np.log(-np.expm1(log_ndtr(a) - log_ndtr(b)))
    at_a, at_b = (np.exp(-(end**2) / 2 - log_mass) / np.sqrt(2 * np.pi) for end in (a, b))
    mean = at_a - at_b
    return sign * (mean + shift), np.clip(1 + a * at_a - b * at_b - mean**2, 0, 1)


def truncate_normal(means: Floats, covariance: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Means, of shape (rows, columns), and a covariance matrix for each row, between `low` and `high`.

    It is exact for one column. Several are taken in turn, each as if the last had left a normal distribution.
    """
    means, covariances = means.copy(), np.tile(covariance, (len(means), 1, 1))
    for at in range(means.shape[1]):
        spread = np.sqrt(covariances[:, at, at])
        move, left = truncated_moments(*((end[:, at] - means[:, at]) / spread for end in (low, high)))
        along = covariances[:, at] / spread[:, None]
        means += along * move[:, None]
        covariances -= (1 - left)[:, None, None] * along[:, :, None] * along[:, None, :]
    return np.clip(means, low, high), covariances
