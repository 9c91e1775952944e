"""Single scores a second and a lone request's latency, for nearcase and its peers, interleaved in one run.

python -m benchmarks.serving.throughput [--postgresql URL] [--only-empty]
"""

import argparse
import os
import time
from collections import defaultdict
from contextlib import ExitStack
from statistics import median
from tempfile import TemporaryFile

from benchmarks.serving.load import run_load
from benchmarks.serving.ours import serving
from benchmarks.serving.rivals import EMPTY, rivals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", metavar="URL", help="a database that may be filled with scores")
    parser.add_argument("--only-empty", action="store_true", help="leave out the peers")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=int, default=10)
    options = parser.parse_args()

    with ExitStack() as stack:
        ours = {"nearcase, SQLite": stack.enter_context(serving())}
        if options.postgresql:
            ours["nearcase, PostgreSQL"] = stack.enter_context(serving(options.postgresql))
        targets = stack.enter_context(rivals(options.only_empty))
        targets |= {label: one.single_scores() for label, one in ours.items()}
        crowded, lone = defaultdict(list), defaultdict(list)
        for _ in range(options.rounds):
            for label, target in targets.items():
                lone[label].append(run_load(target, 1, 2))
                crowded[label].append(run_load(target, 32, options.seconds))
                assert label not in ours or not ours[label].steward.worklist(limit=1)["stale"]

    print(
        "| server | requests a second | share of the empty route | 99th percentile, ms | lone request, ms |"
    )
    print("| --- | --- | --- | --- | --- |")
    for label, runs in crowded.items():
        shares = [run.rate / empty.rate for run, empty in zip(runs, crowded[EMPTY], strict=True)]
        print(
            f"| {label} | {median(run.rate for run in runs):,.0f} "
            f"| {median(shares):.2f} ({min(shares):.2f} to {max(shares):.2f}) "
            f"| {median(run.p99_ms for run in runs):.1f} "
            f"| {median(run.median_ms for run in lone[label]):.2f} |"
        )
    print(f"\nOne sync of the disk takes {sync_ms():.2f} ms.")


def sync_ms() -> float:
    """For the ten or so pages that a lone score writes."""
    pages, times = bytes(40_960), []
    with TemporaryFile(buffering=0) as file:
        for _ in range(200):
            os.pwrite(file.fileno(), pages, 0)
            began = time.perf_counter()
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - began)
    return 1000 * median(times)


if __name__ == "__main__":
    main()
