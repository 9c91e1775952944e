"""Real hospitals, each in turn new to a model that was trained on the others."""

from argparse import ArgumentParser
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import Spec
from nearcase.specs.training_spec import infer_spec
from nearcase.tabular.cases import read_samples
from nearcase.tabular.files.table import read_table
from nearcase.training.fitting.fit import fit

TABLES = ("heart4", "ist_hospitals", "gusto")
SITES_PER_TABLE = 4
TRAINING_ROWS = 900
TEST_ROWS = 500


@dataclass(frozen=True)
class Hospital:
    table: str
    name: str
    bundle: Bundle
    patients: Cohort
    # The other hospitals' patients, of whom the training rows are a sample.
    trained_population: Cohort

    def draw(self, rows: int, seed: int) -> tuple[Cohort, Cohort]:
        """Random rows to upload, and others to judge the result on."""
        order = np.random.default_rng(seed).permutation(len(self.patients))
        return self.patients.take(order[:rows]), self.patients.take(order[rows : rows + TEST_ROWS])

    def in_another_unit(self, cohort: Cohort, factor: float, seed: int) -> Cohort:
        """With a random one of the measurements that this hospital mostly records multiplied by `factor`."""
        measured = [
            position
            for position, values in enumerate(self.patients.rows.T)
            if len(np.unique(values)) > 20 and np.isnan(values).mean() < 0.5
        ]
        rows = cohort.rows.copy()
        rows[:, np.random.default_rng(seed).choice(measured)] *= factor
        return replace(cohort, rows=rows)


def trained(spec: Spec, cohort: Cohort) -> Bundle:
    fitted = fit(spec, cohort)
    return Bundle("benchmark", fitted.spec, fitted.model, {})


def read_sites(path: Path) -> tuple[Spec, Sequence[Sample], np.ndarray]:
    table = read_table(path.read_bytes())
    spec, _ = infer_spec(table, "outcome", site="site")
    read = read_samples(table, CaseReader(spec), training=True, site="site")
    return spec, read.samples, np.array(read.sites)


def hospitals(folder: Path) -> Iterator[Hospital]:
    for table in TABLES:
        spec, samples, sites = read_sites(folder / f"{table}.csv")
        cohort = Cohort.of(spec, samples)
        names, sizes = np.unique(sites, return_counts=True)
        for name in names[np.argsort(-sizes, kind="stable")[:SITES_PER_TABLE]]:
            others = np.random.default_rng(0).permutation(np.flatnonzero(sites != name))
            own = cohort.take(np.flatnonzero(sites == name))
            yield Hospital(
                table, str(name), trained(spec, cohort.take(others[:TRAINING_ROWS])), own, cohort.take(others)
            )


def tables_folder(description: str | None) -> Path:
    parser = ArgumentParser(description=description)
    parser.add_argument("tables", type=Path, help=f"the folder of {', '.join(TABLES)}, as CSV files")
    return parser.parse_args().tables


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, cells)), "|")
    print(flush=True)
