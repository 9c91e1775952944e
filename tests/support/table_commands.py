"""Runs the commands that take a table, in this process, on made-up patients."""

import csv
import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from joblib import parallel_config
from scipy.special import expit

from nearcase.cli.main import main


@dataclass(frozen=True)
class Run:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


def nearcase(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    argv = patch("sys.argv", ["nearcase", *map(str, arguments)])
    # Starting worker processes would take longer than these small tables do.
    with argv, redirect_stdout(out), redirect_stderr(err), parallel_config(backend="sequential"):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    out.seek(0)
    if isinstance(code, str):
        return Run(1, out.read(), err.getvalue() + code)
    return Run(code, out.read(), err.getvalue())


def clinic(count=200, seed=0, strength=2.0):
    """Columns in which glucose and age raise the risk, and pulse and sex do not."""
    random = np.random.default_rng(seed)
    glucose, age, pulse = random.normal(size=(3, count))
    return {
        "patient_id": [f"{row:05}" for row in range(count)],
        "glucose": (120 + 20 * glucose).round(1),
        "age": (55 + 10 * age).round(),
        "pulse": (75 + 8 * pulse).round(),
        "sex": random.choice(["female", "male"], count),
        "outcome": (random.random(count) < expit(strength * (glucose + age / 2))).astype(int),
    }


def write_table(path, columns, encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path
