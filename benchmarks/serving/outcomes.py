"""How long outcomes by patient take to load, and the list of those that are due to show.

python -m benchmarks.serving.outcomes [PATIENTS]...
"""

import csv
import random
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.serving.ours import add_steward
from nearcase.bundled import MODELS
from tests.support.bundles import as_csv, train_demo
from tests.support.console import Visitor
from tests.support.live import LiveServer
from tests.support.service import Client, answered

API, DUE, BATCH = "/v1/models/liver", "/console/models/liver/outcomes", 10_000
TODAY = datetime.now(UTC).date()


def seconds(action: Callable[[], object]) -> str:
    started = time.perf_counter()
    action()
    return f"{time.perf_counter() - started:.1f}"


def score(steward: Client, visits: list[tuple[str, int]]) -> None:
    """Scores each patient's visit of so many days ago."""
    with (MODELS / "liver" / "data.csv").open() as file:
        rows = [
            {name: row[name] for name in row.keys() - {"years", "outcome"}} for row in csv.DictReader(file)
        ]
    for start in range(0, len(visits), BATCH):
        cases = [
            {
                "patient_id": name,
                "observed_at": str(TODAY - timedelta(days)),
                "features": rows[at % len(rows)],
            }
            for at, (name, days) in enumerate(visits[start : start + BATCH])
        ]
        answered(steward.post(f"{API}/scores/batch", json={"cases": cases}))


def measure(server: LiveServer, steward: Client, patients: int) -> list[str]:
    chance = random.Random(0)
    score(steward, [(f"{at:08}", 400 + at % 300) for at in range(patients)])
    rows = [
        {
            "patient_id": f"{at:08}",
            "outcome": int(chance.random() < 0.1),
            "date": TODAY - timedelta(30 + at % 300),
        }
        for at in range(patients)
    ]
    every_row, events = as_csv(rows), as_csv([row for row in rows if row["outcome"]])

    def load(table: bytes, **params: object) -> str:
        return seconds(lambda: answered(steward.post(f"{API}/outcomes", content=table, params=params)))

    visitor = Visitor(server, steward.key)
    return [
        seconds(lambda: visitor.open(DUE)),
        load(every_row),
        load(events, complete_until=str(TODAY), confirm=True),
    ]


def main() -> None:
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder, database = Path(name), f"sqlite:///{name}/nearcase.db"
        stack.enter_context(
            server := LiveServer(folder, "--database", database, "--model", train_demo("liver", folder))
        )
        print("| patients | Outcomes due, s | a row for each, s | then the events with complete_until, s |")
        print("| --- " * 4 + "|")
        for patients in map(int, sys.argv[1:] or (25_000, 100_000)):
            steward = server.client(add_steward(database, f"site-{patients}"))
            print(f"| {patients:,} | {' | '.join(measure(server, steward, patients))} |", flush=True)
        steward = server.client(add_steward(database, "one-patient"))
        score(steward, [("p", days) for days in range(5000)])
        visitor = Visitor(server, steward.key)
        print(f"Outcomes due, with 5,000 visits of one patient: {seconds(lambda: visitor.open(DUE))} s")


if __name__ == "__main__":
    main()
