"""The kernel's speed, working memory and error on 10,000 queries against 50,000 rows, beside pyGRNN."""

import tracemalloc
from collections.abc import Callable
from time import perf_counter

import numpy as np
from hospitals import print_table
from pyGRNN import GRNN

from nearcase.estimators.grnn import GRNNRegressor

ROWS, QUERIES, COLUMNS, SIGMA = 50_000, 10_000, 12, 1.0
# pyGRNN holds every pair at once: it needs 12 GB for all the queries, and is faster on a tenth at a time.
FEW_QUERIES = 1000
CHECKED_QUERIES = 100
REPEATS = 2

Predict = Callable[[np.ndarray], np.ndarray]


def direct(rows: np.ndarray, outcomes: np.ndarray, query: np.ndarray) -> float:
    return np.average(outcomes, weights=np.exp(-((rows - query) ** 2).sum(axis=1) / (2 * SIGMA**2)))


def pairs_a_second(predict: Predict, queries: np.ndarray) -> float:
    start = perf_counter()
    predict(queries)
    return ROWS * len(queries) / (perf_counter() - start)


def working_megabytes(predict: Predict, queries: np.ndarray) -> float:
    tracemalloc.start()
    predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    random = np.random.default_rng(0)
    rows, queries = random.normal(size=(ROWS, COLUMNS)), random.normal(size=(QUERIES, COLUMNS))
    outcomes = (rows[:, 0] + random.logistic(size=ROWS) > 0).astype(float)
    expected = [direct(rows, outcomes, query) for query in queries[:CHECKED_QUERIES]]
    peer = GRNN(sigma=SIGMA, calibration="None").fit(rows, outcomes).predict
    runs = {
        "pyGRNN": (peer, queries),
        "pyGRNN, in parts": (peer, queries[:FEW_QUERIES]),
        "nearcase": (GRNNRegressor(SIGMA).fit(rows, outcomes).predict, queries),
    }
    rates = np.median([[pairs_a_second(*run) for run in runs.values()] for _ in range(REPEATS)], axis=0)
    print_table(
        ["kernel", "queries", "million pairs a second", "over pyGRNN", "working memory, MB", "largest error"],
        [
            [
                name,
                f"{len(asked):,}",
                f"{rate / 1e6:.0f}",
                f"{rate / rates[0]:.1f}",
                f"{working_megabytes(predict, asked):.0f}",
                f"{np.abs(predict(asked[:CHECKED_QUERIES]) - expected).max():.0e}",
            ]
            for (name, (predict, asked)), rate in zip(runs.items(), rates, strict=True)
        ],
    )


if __name__ == "__main__":
    main()
