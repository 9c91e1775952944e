import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearcase.kernels.grnn import PAIRS_WORTH_THREADS, Memory, PointOwners, log_kernel, merge

RANDOM = np.random.default_rng(0)
Z, QUERIES = RANDOM.normal(size=(700, 4)), RANDOM.normal(size=(400, 4))
TARGETS, WEIGHTS = RANDOM.normal(size=(700, 2)), RANDOM.uniform(0.5, 3, 700)
SCALES = np.array([0.5, 1.0, 2.0, 0.1])


def direct(queries, kept=slice(None)):
    weights = WEIGHTS[kept] * np.exp(-cdist(queries * SCALES, Z[kept] * SCALES, "sqeuclidean") / 2)
    return weights @ TARGETS[kept] / weights.sum(axis=1, keepdims=True)


def test_the_blocked_mean_and_nearest_distance_equal_the_direct_formula():
    means, nearest = Memory.of(Z, TARGETS, SCALES, WEIGHTS).query(QUERIES)

    assert means == pytest.approx(direct(QUERIES), abs=1e-12)
    assert nearest == pytest.approx(cdist(QUERIES * SCALES, Z * SCALES, "sqeuclidean").min(axis=1), abs=1e-12)


def test_the_log_kernel_is_minus_half_the_squared_distance():
    assert log_kernel(np.array([[0.0, 0.0]]), np.array([[3.0, 4.0], [0.0, 0.0]])).tolist() == [[-12.5, 0]]


def test_a_far_away_query_takes_its_nearest_rows_outcome_and_does_not_underflow():
    memory = Memory.of(np.array([[0.0], [1.0]]), np.array([[0.0], [1.0]]), np.ones(1))

    assert memory.query(np.array([[1e4]]))[0].item() == pytest.approx(1)


def test_leaving_a_patient_out_equals_a_memory_without_their_rows():
    groups = np.random.default_rng(1).integers(200, size=len(Z))

    means, _ = Memory.of(Z, TARGETS, SCALES, WEIGHTS).query(Z, (PointOwners.of(groups), groups))

    expected = np.vstack([direct(Z[[row]], groups != groups[row]) for row in range(len(Z))])
    assert means == pytest.approx(expected, abs=1e-12)


def test_working_memory_is_a_small_part_of_all_the_pairs():
    z = np.random.default_rng(0).normal(size=(5000, 4))
    memory = Memory.of(z, z[:, :1], SCALES)

    tracemalloc.start()
    memory.query(z[:2000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 0.1 * 5000 * 2000 * 8


def test_a_job_large_enough_for_threads_gives_the_same_means():
    queries = np.tile(QUERIES, (PAIRS_WORTH_THREADS // len(Z) // len(QUERIES) + 1, 1))

    means, _ = Memory.of(Z, TARGETS, SCALES, WEIGHTS).query(queries)

    assert np.abs(means.reshape(-1, len(QUERIES), 2) - direct(QUERIES)).max() < 1e-12


def test_merged_centres_keep_the_weight_and_the_outcomes_of_their_rows():
    merged, slots = merge(Memory.of(Z, TARGETS, SCALES, WEIGHTS), 50)

    assert len(merged.points) <= 50
    for centre in range(len(merged.points)):
        own = slots == centre
        assert merged.weights[centre] == pytest.approx(WEIGHTS[own].sum())
        assert merged.targets[centre] == pytest.approx(np.average(TARGETS[own], axis=0, weights=WEIGHTS[own]))
        assert merged.points[centre] == pytest.approx(
            np.average(Z[own], axis=0, weights=WEIGHTS[own]) * SCALES
        )
