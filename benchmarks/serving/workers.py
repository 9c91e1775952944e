"""Scores for each CPU second of the server, with one worker and with two, in interleaved rounds.

python -m benchmarks.serving.workers POSTGRESQL_URL ANOTHER_POSTGRESQL_URL
"""

import sys
from collections import defaultdict
from statistics import median

from benchmarks.serving.load import run_load
from benchmarks.serving.ours import serving

ROUNDS = 5
SECONDS = 4
CONNECTIONS_A_WORKER = 32


def main(first: str, second: str) -> None:
    rates, yields = defaultdict(list), defaultdict(list)
    with serving(first) as one, serving(second, workers=2) as two:
        for _ in range(ROUNDS):
            for workers, ours in ((1, one), (2, two)):
                target = ours.single_scores()
                before = ours.cpu_seconds()
                rate = run_load(target, CONNECTIONS_A_WORKER * workers, SECONDS).rate
                rates[workers].append(rate)
                yields[workers].append(rate * SECONDS / (ours.cpu_seconds() - before))
    print("| workers | scores a second | scores a CPU second | over one worker's |")
    print("| --- | --- | --- | --- |")
    for workers, own in yields.items():
        ratio = median(mine / ones for mine, ones in zip(own, yields[1], strict=True))
        print(f"| {workers} | {median(rates[workers]):,.0f} | {median(own):,.0f} | {ratio:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
