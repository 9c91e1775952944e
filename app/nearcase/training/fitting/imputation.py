"""Learning how to estimate missing features."""

from dataclasses import replace

import numpy as np

from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.imputation import Imputer
from nearcase.kernels.standardiser import Standardiser

# The covariance is shrunk as if this many rows had shown no correlation, or one for each column if more.
PRIOR_ROWS = 10


def fit_imputer(columns: Standardiser, rows: Floats, groups: Ints, least_patients: int) -> Imputer:
    """A pattern is left as filled once `least_patients` have it, unless it lacks most features."""
    z, gaps = columns.read(rows)
    patterns, pattern_of_row = np.unique(gaps, axis=0, return_inverse=True)
    patients = np.bincount(np.unique(np.stack([pattern_of_row, groups]), axis=1)[0])
    first_columns = np.unique(columns.source, return_index=True)[1]
    # Whoever sends so little has usually left things out, and is not like the few who were never tested.
    is_sparse = patterns[:, first_columns].mean(axis=1) > 0.5
    return replace(imputer_of(z), left_filled=patterns[(patients >= least_patients) & ~is_sparse])


def imputer_of(z: Floats) -> Imputer:
    """The columns' normal distribution alone, which estimates every gap and knows no slope."""
    mean = z.mean(axis=0)
    scatter = (z - mean).T @ (z - mean)
    prior_rows = max(PRIOR_ROWS, z.shape[1])
    variances = np.where(z.var(axis=0) > 1e-12, z.var(axis=0), 1.0)
    covariance = (scatter + prior_rows * np.diag(variances)) / (len(z) + prior_rows)
    return Imputer(
        np.zeros((0, len(mean)), dtype=bool), mean, np.linalg.inv(covariance), np.zeros((z.shape[1], 1))
    )


def with_slopes(gaps: Imputer, z: Floats, link: Floats) -> Imputer:
    """The imputer with the straight line that best follows the link."""
    return replace(gaps, slopes=gaps.precision @ (z - z.mean(axis=0)).T @ link / len(z))
