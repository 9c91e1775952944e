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

ROWS, SECONDS, ROUNDS = 10_000, 5, 2


def post(ours: Ours, path: str, body: bytes) -> float:
    started = time.perf_counter()
    ours.steward.post(f"{HEART}/{path}", content=body).raise_for_status()
    return time.perf_counter() - started


def upload(ours: Ours, body: bytes) -> float:
    """Rolls back afterwards, so that the same rows are new each time."""
    seconds = post(ours, "samples?confirm=true&alike=different", body)
    post(ours, "memory/rollback", b'{"to": 1}')
    return seconds


def during(ours: Ours, send: Callable[[Ours], float]) -> Measured:
    with ThreadPoolExecutor(1) as thread:
        load = thread.submit(run_load, ours.single_scores(), 32, SECONDS)
        while not load.done():
            send(ours)
        return load.result()


def main() -> None:
    # They are other patients than the single scores', which would otherwise all be late visits.
    batch = [case | {"patient_id": f"b{case['patient_id']}"} for case in cases(ROWS)]
    chance = random.Random(0)
    as_json = json.dumps({"cases": batch}).encode()
    as_table = as_csv([{"patient_id": case["patient_id"], **case["features"]} for case in batch])
    rows = (chance.choice(real_rows()) for _ in range(ROWS))
    samples = as_csv([row | {"age": row["age"] + chance.randrange(-30, 30) / 10} for row in rows])
    sends = {
        "JSON batch": partial(post, path="scores/batch", body=as_json),
        "CSV batch": partial(post, path="scores/batch?confirm=true", body=as_table),
        "upload": partial(upload, body=samples),
    }
    print("| 10,000 rows as | seconds alone | times the single-score rate, in rows |", end=" ")
    print("singles' 99th percentile without, ms | with, ms | ratio |\n" + "| --- " * 6 + "|")
    for label, send in sends.items():
        with serving() as ours:
            alone = median(send(ours) for _ in range(3))
            quiet, loaded = [], []
            for _ in range(ROUNDS):
                quiet.append(run_load(ours.single_scores(), 32, SECONDS))
                loaded.append(during(ours, send))
        without, beside = (median(run.p99_ms for run in runs) for runs in (quiet, loaded))
        print(
            f"| {label} | {alone:.2f} | {ROWS / alone / median(run.rate for run in quiet):.1f} "
            f"| {without:.0f} | {beside:.0f} | {beside / without:.1f} |"
        )


if __name__ == "__main__":
    main()
