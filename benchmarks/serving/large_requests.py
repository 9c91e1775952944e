"""What 10,000-row batches and uploads, sent back to back, do to single scores; and a batch's own rate.

python -m benchmarks.serving.large_requests
"""

import json
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from benchmarks.serving.load import Measured, run_load
from benchmarks.serving.ours import Ours, cases, real_rows, serving
from tests.support.bundles import as_csv
from tests.support.service import HEART

ROWS, SECONDS, ROUNDS = 10_000, 5, 3


def post(ours: Ours, path: str, body: bytes) -> float:
    started = time.perf_counter()
    ours.steward.post(f"{HEART}/{path}", content=body).raise_for_status()
    return time.perf_counter() - started


def upload(ours: Ours, body: bytes) -> float:
    """Rolls back afterwards, so that the same rows are new each time."""
    seconds = post(ours, "samples?confirm=true", body)
    post(ours, "memory/rollback", b'{"to": 1}')
    return seconds


def during(ours: Ours, send: Callable[[], float]) -> tuple[Measured, list[float]]:
    with ThreadPoolExecutor(1) as thread:
        load, seconds = thread.submit(run_load, ours.single_scores(), 32, SECONDS), []
        while not load.done():
            seconds.append(send())
        return load.result(), seconds


def main() -> None:
    batch, chance = list(cases(ROWS)), random.Random(0)
    as_json = json.dumps({"cases": batch}).encode()
    as_table = as_csv([{"patient_id": case["patient_id"], **case["features"]} for case in batch])
    rows = (chance.choice(real_rows()) for _ in range(ROWS))
    samples = as_csv([row | {"age": row["age"] + chance.randrange(-30, 30) / 10} for row in rows])
    with serving() as ours:
        sends = {
            "JSON batch": partial(post, ours, "scores/batch", as_json),
            "CSV batch": partial(post, ours, "scores/batch", as_table),
            "upload": partial(upload, ours, samples),
        }
        alone = {label: median(send() for _ in range(3)) for label, send in sends.items()}
        print("| 10,000 rows as | seconds alone | rows a second | times the single-score rate |", end=" ")
        print(
            "seconds under load | singles' 99th percentile, ms | times that without |\n" + "| --- " * 7 + "|"
        )
        for label, send in sends.items():
            quiet, loaded, seconds = [], [], []
            for _ in range(ROUNDS):
                quiet.append(run_load(ours.single_scores(), 32, SECONDS))
                measured, taken = during(ours, send)
                loaded.append(measured.p99_ms)
                seconds += taken
            rate, single_rate = ROWS / alone[label], median(run.rate for run in quiet)
            print(
                f"| {label} | {alone[label]:.2f} | {rate:,.0f} | {rate / single_rate:.1f} "
                f"| {median(seconds):.2f} | {median(loaded):.0f} "
                f"| {median(loaded) / median(run.p99_ms for run in quiet):.1f} |"
            )


if __name__ == "__main__":
    main()
