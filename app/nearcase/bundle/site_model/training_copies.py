"""Samples that the model was trained on, as when a hospital uploads the table that it trained from."""

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.kernels.arrays import Bools

# Above this share of repeated training rows, equal rows are often different patients.
MOST_REPEATED = 0.05


def seen_in_training(training: Cohort, samples: Cohort) -> Bools:
    """Which samples are copies of training rows, as far as that can be told."""
    trained = set(_fingerprints(training))
    if len(trained) < (1 - MOST_REPEATED) * len(training):
        return np.zeros(len(samples), dtype=np.bool_)
    return np.array([fingerprint in trained for fingerprint in _fingerprints(samples)], dtype=np.bool_)


def _fingerprints(cohort: Cohort) -> list[bytes]:
    table = np.column_stack([cohort.rows, cohort.outcomes])
    cells, width = table.tobytes(), table.itemsize * table.shape[1]
    return [cells[start : start + width] for start in range(0, len(cells), width)]
