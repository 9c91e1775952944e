"""How long a new high-risk patient takes to reach the worklist, at the peak rate of scores and at half.

python -m benchmarks.serving.worklist_lag [--postgresql URL] [--workers N]
"""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from uuid import uuid4

from sqlalchemy import select

from benchmarks.serving.load import Target, run_load
from benchmarks.serving.ours import PATIENTS, Ours, cases, serving
from nearcase.features.patients.tables import summaries
from nearcase.runtime.database.connections import Database
from tests.support.live import eventually
from tests.support.service import HEART, SEVERE

SECONDS = 20
CONNECTIONS = 32


def changing_visits(ours: Ours) -> Target:
    """Each visit of a patient has other values, so that the trend rule has comparisons to make."""
    chance, listed = random.Random(0), list(cases(PATIENTS))
    visits = [one | {"features": chance.choice(listed)["features"]} for _ in range(20) for one in listed]
    return ours.target(f"{HEART}/scores", visits)


def lag(ours: Ours, database: Database, with_looks: bool) -> float:
    """Seconds from a score's answer until a look shows its patient or, with no looks, their row is stored."""
    patient = uuid4().hex

    def is_listed() -> bool:
        if with_looks:
            return bool(ours.steward.worklist(search=patient)["items"])
        with database.reading() as connection:
            return bool(connection.scalar(select(summaries.c.site).filter_by(patient_id=patient)))

    ours.steward.score(SEVERE, patient)
    began = time.monotonic()
    eventually(is_listed)
    return time.monotonic() - began


def measure(url: str | None, workers: int, label: str, pause_ms: int, with_looks: bool) -> float:
    """The rate of scores, once its row is printed."""
    with serving(url, workers) as ours, Database(ours.database) as database, ThreadPoolExecutor(1) as pool:
        loading, lags = pool.submit(run_load, changing_visits(ours), CONNECTIONS, SECONDS, pause_ms), []
        time.sleep(3)
        while not loading.done():
            lags.append(lag(ours, database, with_looks))
            time.sleep(random.random())
        rate, looking = loading.result().rate, "yes" if with_looks else "no"
    print(f"| {label} | {looking} | {rate:,.0f} | {median(lags):.2f} | {max(lags):.2f} |", flush=True)
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgresql", metavar="URL", help="a database that may be filled with scores")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    measured = partial(measure, options.postgresql, options.workers)
    print("| load | somebody is looking | scores a second | median lag, s | longest, s |")
    print("| --- | --- | --- | --- | --- |")
    peak = measured("peak", 0, with_looks=False)
    measured("peak", 0, with_looks=True)
    # An answer takes about a third of each connection's cycle.
    pause_ms = round(1000 * CONNECTIONS / (peak / 2) * 2 / 3)
    for with_looks in (False, True):
        measured("about half", pause_ms, with_looks)


if __name__ == "__main__":
    main()
