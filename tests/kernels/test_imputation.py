import numpy as np
import pytest

from nearcase.kernels.imputation import Imputer

COVARIANCE = np.array([[1.0, 0.6, 0.2], [0.6, 2.0, -0.3], [0.2, -0.3, 1.5]])
MEAN, SLOPES = np.array([0.1, -0.2, 0.3]), np.array([[1.0], [2.0], [-1.0]])


def test_a_gap_gets_the_conditional_mean_and_leaves_the_conditional_variance():
    gaps = Imputer(np.zeros((0, 3), dtype=bool), MEAN, np.linalg.inv(COVARIANCE), SLOPES)
    z = np.array([[1.1, 9.0, 9.0], [1.0, 2.0, 3.0]])

    variance = gaps.estimate(z, z == 9)

    left = COVARIANCE[1:, 1:] - np.outer(COVARIANCE[0, 1:], COVARIANCE[0, 1:])
    assert z == pytest.approx(np.array([[1.1, -0.2 + 0.6, 0.3 + 0.2], [1, 2, 3]]))
    assert variance == pytest.approx([(SLOPES[1:].T @ left @ SLOPES[1:]).item(), 0])


def test_a_pattern_that_is_left_filled_is_not_estimated():
    pattern = np.array([[False, True, False]])
    z = np.array([[1.0, 0.0, 3.0]])

    assert Imputer(pattern, MEAN, np.linalg.inv(COVARIANCE), SLOPES).estimate(z, pattern) is None
    assert z.tolist() == [[1, 0, 3]]
