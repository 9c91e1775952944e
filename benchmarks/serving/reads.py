"""History, trend, worklist and quality, with 10,000 stored scores and with 1,000,000.

python -m benchmarks.serving.reads

Each patient has ten visits, and an outcome on the first.
"""

import json
import time
from datetime import date, timedelta
from statistics import median

from benchmarks.serving.load import run_load
from benchmarks.serving.ours import Ours, cases, serving
from benchmarks.serving.rivals import EMPTY, rivals
from tests.support.service import HEART, answered

VISITS, BATCH = 10, 10_000
READS = {
    "history": f"{HEART}/patients/0-7/scores",
    "trend": f"{HEART}/patients/0-7/trend",
    "worklist by risk": f"{HEART}/worklist",
    "worklist by rise": f"{HEART}/worklist?sort=rise",
}


def fill(ours: Ours, batches: int) -> None:
    days = [str(date(2024, 1, 1) + timedelta(days=30 * visit)) for visit in range(VISITS)]
    features = [case["features"] for case in cases(BATCH)]
    for batch in range(batches):
        sent = [
            {
                "patient_id": f"{batch}-{row // VISITS}",
                "observed_at": days[row % VISITS],
                "features": features[row],
            }
            for row in range(BATCH)
        ]
        firsts = answered(ours.steward.post(f"{HEART}/scores/batch", content=json.dumps({"cases": sent})))[
            "results"
        ][::VISITS]
        outcomes = [{"score_id": one["id"], "outcome": one["probability"] > 0.6} for one in firsts]
        answered(ours.steward.post(f"{HEART}/outcomes", json={"outcomes": outcomes}))
    ours.catch_up()


def quality_ms(ours: Ours) -> float:
    started = time.perf_counter()
    answered(ours.steward.get(f"{HEART}/quality"))
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    with serving() as small, serving() as large, rivals(only_empty=True) as yardstick:
        fill(small, 1)
        fill(large, 100)
        rounds = {
            label: [[run_load(one.target(path), 1, 2).median_ms for one in (small, large)] for _ in range(3)]
            for label, path in READS.items()
        }
        rounds["quality"] = [[quality_ms(one) for one in (small, large)] for _ in range(3)]
        empty_ms = run_load(yardstick[EMPTY], 1, 2).median_ms
    print("| read | ms at 10,000 | ms at 1,000,000 | ratio | times an empty request |\n" + "| --- " * 5 + "|")
    for label, pairs in rounds.items():
        few, many = map(median, zip(*pairs, strict=True))
        print(f"| {label} | {few:,.1f} | {many:,.1f} | {many / few:.1f} | {many / empty_ms:,.0f} |")


if __name__ == "__main__":
    main()
