import numpy as np
import pytest
from scipy.stats import truncnorm

from nearcase.kernels.imputation import Imputer
from nearcase.kernels.standardiser import VALUE, Standardiser
from nearcase.kernels.truncation import truncated_moments


def test_the_moments_are_scipys():
    low, high = np.array([[-np.inf, 0], [1, 1e15], [-1, 2], [8, 9], [-25, -20], [-1e15, 1e15], [2, 2.01]]).T
    mean, variance = truncated_moments(low, high)
    assert mean == pytest.approx(truncnorm.mean(low, high), abs=1e-8)
    assert variance == pytest.approx(truncnorm.var(low, high), abs=1e-6)


def test_a_range_that_is_far_out_or_a_point_gives_its_near_end():
    mean, variance = truncated_moments(np.array([1e9, -1e15, 3.0]), np.array([1e15, -500, 3.0]))
    assert mean == pytest.approx([1e9, -500, 3], rel=1e-3)
    assert variance == pytest.approx(0, abs=2e-3)


# One range is exact, and two are an approximation.
@pytest.mark.parametrize(("held", "error"), [([1], 0.03), ([1, 2], 0.15)])
def test_estimates_and_the_variance_left_are_those_of_draws_within_the_ranges(held, error):
    covariance, slopes = 0.5 + 0.5 * np.eye(4), np.array([[1.0], [2.0], [-1.0], [1.5]])
    imputer = Imputer(np.zeros((0, 4), bool), np.full(4, 0.2), np.linalg.inv(covariance), slopes)
    draws = np.random.default_rng(0).multivariate_normal(imputer.mean, covariance, 1_000_000)
    draws = draws[(np.abs(draws[:, 0] + 0.5) < 0.1) & (draws[:, held] > 0.3).all(axis=1)]

    as_they_are = Standardiser(np.arange(4), np.full(4, VALUE), None, np.zeros(4), np.ones(4), np.zeros(4))
    rows, far_ends = np.array([[-0.5, np.nan, np.nan, np.nan]]), np.full((1, 4), np.nan)
    rows[0, held], far_ends[0, held] = 0.3, 1e15
    z, variance = imputer.complete(as_they_are, rows, far_ends)
    assert z[0] == pytest.approx(draws.mean(axis=0), abs=0.03)
    assert variance[0] == pytest.approx((draws @ slopes).var(), rel=error)
