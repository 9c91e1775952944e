"""Filling the training rows' gaps, and learning how to estimate a case's.

A test is often ordered because of how the patient is. If training could tell the untested from the tested, a
caller who merely leaves a test out would get the untested patients' risk. So such gaps are filled with real
values of like patients, outcome included (Moons et al. 2006), and no member can see where they were.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from nearcase.kernels.arrays import Bools, Floats, Ints
from nearcase.kernels.imputation import Imputer
from nearcase.kernels.standardiser import ABSENT, Ranges, Standardiser

# A covariance is shrunk as if this many rows had shown no correlation, or one for each column if more.
PRIOR_ROWS = 10
# In standard errors: the correlation with the outcome at which a feature's gaps count as informative.
INFORMATIVE = 2.0
DONORS = 5
# The first sweep predicts from the complete features alone.
SWEEPS = 3
# These bound the time to find donors in a wide or a long table.
MOST_PREDICTORS = 40
MOST_MATCHED_COLUMNS = 4
BOUND_SWEEPS = 10


def impute_for_training(
    columns: Standardiser, rows: Floats, targets: Floats, seed: int
) -> tuple[Imputer, Floats]:
    """The imputer, and the completed columns to train on, shape (rows, columns).

    Informative gaps get donors' values, and others get estimates.
    """
    z, gaps = columns.read(rows)
    outcomes = (targets - targets.mean(axis=0)) / np.maximum(targets.std(axis=0), 1e-9)
    donated = _with_donors(z, gaps, columns.source, outcomes, np.random.default_rng(seed))
    imputer = fit_normal_imputer(donated)
    # Where the spec lets the model see a feature's absence, there is nothing to hide.
    is_hidden = _is_informative(gaps, outcomes) & ~np.isin(
        columns.source, columns.source[columns.level == ABSENT]
    )
    imputer.estimate(donated, gaps & ~is_hidden)
    return imputer, donated


def impute_bounds(imputer: Imputer, z: Floats, ranges: Ranges) -> Imputer:
    """Moves bounds from their limits to their estimates, in place. Returns the imputer that allows for them.

    This is EM for a censored normal: values piled up at a limit would understate how far the rest reach.
    """
    no_gaps = np.zeros_like(ranges.cells)
    left = imputer.estimate_bounds(z, no_gaps, ranges)[0]
    for _ in range(BOUND_SWEEPS):
        imputer = replace(fit_normal_imputer(z, left.mean(axis=0)), left_filled=imputer.left_filled)
        left = imputer.estimate_bounds(z, no_gaps, ranges)[0]
    return imputer


def _is_informative(gaps: Bools, outcomes: Floats) -> Bools:
    """Which columns have gaps that go with the outcome."""
    errors = np.maximum(gaps.std(axis=0), 1e-9) * np.sqrt(len(gaps))
    return np.asarray(np.abs(outcomes.T @ gaps).max(axis=0) > INFORMATIVE * errors)


def _with_donors(
    z: Floats, gaps: Bools, source: Ints, outcomes: Floats, random: np.random.Generator
) -> Floats:
    """The columns completed by chained predictive mean matching (van Buuren 2018, section 3.4)."""
    if not gaps.any():
        return z
    z, is_filled = z.copy(), ~gaps.any(axis=0)
    closeness = np.abs(z.T @ z)
    for _ in range(SWEEPS):
        for feature in np.unique(source[gaps.any(axis=0)]):
            own = np.flatnonzero((source == feature) & gaps.any(axis=0))
            missing = gaps[:, own[0]]
            others = np.flatnonzero(is_filled & (source != feature))
            others = others[np.argsort(-closeness[np.ix_(own, others)].max(axis=0))[:MOST_PREDICTORS]]
            known = z[:, own][~missing]
            donors = _donors(np.hstack([z[:, others], outcomes]), known, missing, random)
            z[np.ix_(missing, own)] = known[donors]
        is_filled = np.ones(len(source), dtype=bool)
    return z


def _donors(predictors: Floats, known: Floats, missing: Bools, random: np.random.Generator) -> Ints:
    """For each missing row, one of the known rows whose predicted value is nearest to its own."""
    predictors = predictors - predictors[~missing].mean(axis=0)
    seen, width = predictors[~missing], predictors.shape[1]
    slopes = np.linalg.solve(seen.T @ seen + max(PRIOR_ROWS, width) * np.eye(width), seen.T @ known)
    directions, sizes, _ = np.linalg.svd(slopes, full_matrices=False)
    expected = predictors @ (directions * sizes)[:, :MOST_MATCHED_COLUMNS]
    # Among rows with equal predictions, the same few would otherwise give every value.
    expected += random.normal(0, 1e-6, expected.shape)
    nearest = KDTree(expected[~missing]).query(expected[missing], range(1, min(DONORS, len(known)) + 1))[1]
    return np.asarray(nearest[np.arange(len(nearest)), random.integers(nearest.shape[1], size=len(nearest))])


def fit_simple_imputer(columns: Standardiser, rows: Floats) -> Imputer:
    """An imputer that leaves the training rows' patterns of gaps as the columns fill them."""
    z, gaps = columns.read(rows)
    patterns, first_columns = np.unique(gaps, axis=0), np.unique(columns.source, return_index=True)[1]
    # Whoever sends so little has usually left things out, and is not like the few who were never tested.
    is_mostly_given = patterns[:, first_columns].mean(axis=1) <= 0.5
    return replace(fit_normal_imputer(z), left_filled=patterns[is_mostly_given])


def fit_normal_imputer(z: Floats, unseen_variances: Floats | float = 0.0) -> Imputer:
    """The columns' normal distribution alone, which estimates every gap and knows no slope."""
    mean = z.mean(axis=0)
    scatter = (z - mean).T @ (z - mean) + len(z) * unseen_variances * np.eye(len(mean))
    prior_rows = max(PRIOR_ROWS, z.shape[1])
    variances = np.where(z.var(axis=0) > 1e-12, z.var(axis=0), 1.0)
    covariance = (scatter + prior_rows * np.diag(variances)) / (len(z) + prior_rows)
    no_patterns, no_slopes = np.zeros((0, len(mean)), dtype=bool), np.zeros((len(mean), 1))
    return Imputer(no_patterns, mean, np.linalg.inv(covariance), no_slopes)


def with_slopes(gaps: Imputer, z: Floats, link: Floats) -> Imputer:
    """The imputer with the straight line that best follows the link."""
    return replace(gaps, slopes=gaps.precision @ (z - z.mean(axis=0)).T @ link / len(z))
