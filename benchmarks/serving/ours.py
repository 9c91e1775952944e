"""nearcase with its default settings and recipe, and a site that has uploaded 80 rows."""

import csv
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.serving.load import Target
from nearcase.bundled import MODELS
from tests.support.bundles import swiss_rows, train_demo
from tests.support.live import LiveServer, nearcase
from tests.support.service import HEART, Client, answered

PATIENTS = 5000


@dataclass(frozen=True)
class Ours:
    server: LiveServer
    steward: Client
    database: str

    def target(self, path: str, bodies: list[object] | None = None) -> Target:
        return Target(self.server.url + path, bodies, {"Authorization": f"Bearer {self.steward.key}"})

    def single_scores(self) -> Target:
        return self.target(f"{HEART}/scores", list(cases(PATIENTS)))

    def catch_up(self) -> None:
        """Waits until the worklist has no backlog, looking once a second."""
        while self.steward.worklist(limit=1)["stale"]:
            time.sleep(1)

    def cpu_seconds(self) -> float:
        """Those of the server and its workers, so far."""
        ticks = 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                fields = stat.read_text().rpartition(")")[2].split()
                ticks += int(fields[11]) + int(fields[12]) if int(fields[2]) == self.server.process.pid else 0
        return ticks / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        return int(status.partition("VmRSS:")[2].split()[0]) / 1024


@contextmanager
def serving(database: str | None = None, workers: int = 1) -> Iterator[Ours]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        database = database or f"sqlite:///{folder}/nearcase.db"
        key = add_steward(database, folder.name)
        arguments = ("--database", database, "--model", train_demo("heart", folder), "--workers", workers)
        with LiveServer(folder, *arguments) as server:
            steward = server.client(key)
            answered(steward.upload(swiss_rows()[:80]), 201)
            yield Ours(server, steward, database)


def add_steward(database: str, site: str) -> str:
    return nearcase("keys", "add", "--role", "steward", "--site", site, "--database", database).stdout.strip()


@cache
def real_rows() -> list[dict[str, object]]:
    """The Cleveland patients, who have nearly every feature, with their outcomes."""
    with (MODELS / "heart" / "data.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row.pop("site") == "cleveland" and all(row.values())]
    return [{name: float(cell) if cell[-1].isdigit() else cell for name, cell in row.items()} for row in rows]


def cases(count: int) -> Iterator[dict[str, object]]:
    """Real rows under identifiers in no order, which is the harder case for an index."""
    chance, rows = random.Random(0), real_rows()
    for number in range(count):
        features = {name: value for name, value in rows[number % len(rows)].items() if name != "outcome"}
        yield {"patient_id": f"{chance.randrange(10**8):08}", "features": features}
