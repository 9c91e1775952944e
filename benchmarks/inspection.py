"""How often inspection catches each fault when it is planted in a clean table, and what it costs.

python benchmarks/inspection.py TABLES [--cost]
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import process_time

import numpy as np
from joblib import parallel_config

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.limits import Limits
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import Kind
from nearcase.inspection.findings import Certainty, TableFinding
from nearcase.inspection.table import Inspection
from nearcase.inspection.uploads import inspect_upload
from nearcase.specs.roles import Roles
from nearcase.specs.table_column import table_columns
from nearcase.tabular.cases import read_samples
from nearcase.tabular.files.table import Table, read_table
from nearcase.training.checks import is_enough
from nearcase.training.from_table import training_table
from nearcase.training.recipes.options import TrainingOptions
from nearcase.training.train import train_model
from nearcase.training.validation.cross_validation import ValidationPlan

Columns = dict[str, list[str]]
MOST_ROWS = 500
DRAWS = 3
# A planted column's name tells inspection nothing.
PLANTED = "v1"


@dataclass(frozen=True)
class Planting:
    fault: str
    columns: Columns
    # The column that a finding must name.
    target: str = PLANTED


def as_table(columns: Columns) -> Table:
    rows = list(zip(*columns.values(), strict=True))
    return Table(tuple(columns), rows, range(2, len(rows) + 2))


def roles_of(table: Table) -> Roles:
    return Roles("outcome", site="site" if "site" in table.header else None)


def drawn(table: Table, count: int, random: np.random.Generator) -> Columns:
    rows = random.permutation(len(table.rows))[:count]
    return {name: [table.rows[row][at] for row in rows] for at, name in enumerate(table.header)}


def inspected(columns: Columns) -> tuple[list[TableFinding], list[str]]:
    """The mends and questions, and the features that are left."""
    table = as_table(columns)
    inspection = Inspection(table, roles_of(table), None)
    spec, _ = inspection.draft.finished()
    cohort = Cohort.of(spec, read_samples(table, CaseReader(spec), training=True).samples)
    if is_enough(spec, cohort):
        inspection.look_for_leakage(spec, cohort)
    return [each for each in inspection.findings if each.certainty is not Certainty.NOTE], list(spec.by_name)


def plantings(clean: Columns, random: np.random.Generator) -> Iterator[Planting]:
    count = len(clean["outcome"])
    features = [each for each in table_columns(as_table(clean)) if each.header != "outcome"]
    flags = [each.header for each in features if each.kind is Kind.FLAG]
    measurements = [
        each.header
        for each in features
        if each.kind is Kind.NUMBER and len(each.counts) > 20 and each.filled_values.min() > 0
    ]

    def changed(fault: str, name: str, share: float, change: Callable[[str], str]) -> Planting:
        cells = [change(cell) if cell and random.random() < share else cell for cell in clean[name]]
        target = name if name == "outcome" else PLANTED
        return Planting(fault, {key: clean[key] for key in clean if key != name} | {target: cells}, target)

    def added(fault: str, cells: np.ndarray) -> Planting:
        return Planting(fault, clean | {PLANTED: list(map(str, cells))})

    if measurements:
        yield changed("999 in 10% of a measurement", random.choice(measurements), 0.1, lambda _: "999")
        yield changed("-99 in 2% of a measurement", random.choice(measurements), 0.02, lambda _: "-99")
        yield changed("0 in 10% of a measurement", random.choice(measurements), 0.1, lambda _: "0")
        for factor in (88.4, 10, 2.2):
            name, fault = random.choice(measurements), f"a quarter of a measurement times {factor}"
            yield changed(fault, name, 0.25, lambda cell, factor=factor: f"{float(cell) * factor:.6g}")
    if flags:
        yield changed("9 in 5% of a flag", random.choice(flags), 0.05, lambda _: "9")
    if "male" in clean.get("sex", ()):
        yield changed("M and F beside male and female", "sex", 0.3, lambda cell: cell[0].upper())
    yield added("row numbers from a table five times as long", random.choice(5 * count, count, replace=False))
    if "patient_id" not in clean:
        visits = random.permutation(np.repeat(np.arange(count // 3), 3))
        repeated = {name: [cells[row] for row in visits] for name, cells in clean.items()}
        for name in measurements:
            repeated[name] = [
                cell and f"{float(cell) * random.normal(1, 0.03):.4g}" for cell in repeated[name]
            ]
        yield Planting("three visits for each numbered patient", repeated | {PLANTED: list(map(str, visits))})
    if set(clean["outcome"]) == {"0", "1"}:
        had_event = np.array(clean["outcome"]) == "1"
        yield changed("9 in 5% of the outcome", "outcome", 0.05, lambda _: "9")
        yield changed("40% of the outcome blank", "outcome", 0.4, lambda _: "")
        yield added(
            "the outcome again, with 2% wrong", (had_event ^ (random.random(count) < 0.02)).astype(int)
        )
        # Patients enter evenly over two thirds of a study, and an event falls anywhere in a patient's time.
        days = np.ceil(random.uniform(1000, 3000, count) * np.where(had_event, random.random(count), 1))
        yield added("made-up days of follow-up", days)


def report_catches(tables: dict[str, Table]) -> None:
    tried, mended, asked = Counter[str](), Counter[str](), Counter[str]()
    for seed, table in enumerate(list(tables.values()) * DRAWS):
        random = np.random.default_rng(seed)
        for planting in plantings(drawn(table, MOST_ROWS, random), random):
            findings, features = inspected(planting.columns)
            found = {each.certainty for each in findings if each.column == planting.target}
            is_left_out = planting.target == PLANTED and PLANTED not in features
            tried[planting.fault] += 1
            asked[planting.fault] += Certainty.QUESTION in found
            mended[planting.fault] += Certainty.QUESTION not in found and (bool(found) or is_left_out)
    print("| planted | times | mended | asked | missed |\n| --- | --- | --- | --- | --- |")
    for fault, times in tried.items():
        missed = times - mended[fault] - asked[fault]
        print(f"| {fault} | {times} | {mended[fault]} | {asked[fault]} | {missed} |")


def report_false_findings(tables: dict[str, Table]) -> None:
    print("\n| clean tables | runs | with a question | with a mend |\n| --- | --- | --- | --- |")
    details = []
    for label, rows, draws in (("whole", None, 1), ("150 random rows", 150, 10)):
        runs = Counter[Certainty]()
        for seed, (name, table) in enumerate(list(tables.items()) * draws):
            findings, _ = inspected(drawn(table, rows or len(table.rows), np.random.default_rng(seed)))
            runs.update({each.certainty for each in findings})
            details += [f"{label}, {name}: {str(each.problem)[:100]}" for each in findings]
        print(f"| {label} | {len(tables) * draws} | {runs[Certainty.QUESTION]} | {runs[Certainty.SURE]} |")
    print("", *details, sep="\n")


def report_follow_up(folder: Path) -> None:
    found = Counter[str]()
    paths = sorted(folder.glob("*.csv"))
    for path in paths:
        table = read_table(path.read_bytes())
        for name in ("years", "dtime", PLANTED):
            columns = {name if each == "years" else each: table.column(each) for each in table.header}
            found[name] += name in {each.column for each in inspected(columns)[0]}
    for name, count in found.items():
        print(f"The time of follow-up, headed {name}, is asked about in {count} of {len(paths)} cohorts.")


def report_uploads(tables: dict[str, Table]) -> None:
    """Clean uploads from each site, beside the other sites' rows."""
    uploads, doubted, random = 0, 0, np.random.default_rng(0)
    for table in (table for table in tables.values() if "site" in table.header):
        read = training_table(table, roles_of(table), None, Limits(), lambda notices: None)
        sites = np.array(read.sites)
        for site in np.unique(sites):
            others = read.cohort.take(np.flatnonzero(sites != site))
            for size in (20, 80) * 10:
                new = read.cohort.take(random.permutation(np.flatnonzero(sites == site))[:size])
                uploads, doubted = uploads + 1, doubted + bool(inspect_upload(read.spec, new, others))
    print(f"Clean uploads that are doubted: {doubted} of {uploads}.")


def seconds_to_inspect(table: Table) -> float:
    """CPU time, with the inference that inspection shares its work with, and without reading the rows."""
    start = process_time()
    inspection = Inspection(table, roles_of(table), None)
    spec, _ = inspection.draft.finished()
    seconds = process_time() - start
    cohort = Cohort.of(spec, read_samples(table, CaseReader(spec), training=True).samples)
    start = process_time()
    inspection.look_for_leakage(spec, cohort)
    return seconds + process_time() - start


def report_cost(tables: dict[str, Table]) -> None:
    print("| table | CPU seconds to inspect | to train | share |\n| --- | --- | --- | --- |")
    for name in ("hepatitis", "pima", "wdbc"):
        read = training_table(tables[name], roles_of(tables[name]), None, Limits(), lambda notices: None)
        inspecting, start = seconds_to_inspect(tables[name]), process_time()
        with parallel_config(backend="sequential"):
            train_model(name, read.spec, read.cohort, TrainingOptions(), ValidationPlan())
        training = process_time() - start
        print(f"| {name} | {inspecting:.3f} | {training:.1f} | {inspecting / training:.1%} |")
    print("\n| gusto's rows | columns | CPU seconds | microseconds a cell |\n| --- | --- | --- | --- |")
    for rows, copies in ((1000, 1), (3000, 1), (10_000, 1), (1000, 10), (1000, 25)):
        random = np.random.default_rng(0)
        columns = drawn(tables["gusto"], rows, random)
        for copy in range(1, copies):
            more = drawn(tables["gusto"], rows, random)
            columns |= {f"{name}_{copy}": cells for name, cells in more.items()}
        seconds = seconds_to_inspect(as_table(columns))
        print(f"| {rows:,} | {len(columns)} | {seconds:.2f} | {1e6 * seconds / rows / len(columns):.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder of clean CSV files, each with a column `outcome`")
    parser.add_argument("--cost", action="store_true", help="measure CPU time instead")
    arguments = parser.parse_args()
    tables = {path.stem: read_table(path.read_bytes()) for path in sorted(arguments.tables.glob("*.csv"))}
    if arguments.cost:
        report_cost(tables)
    else:
        report_catches(tables)
        report_false_findings(tables)
        report_follow_up(arguments.tables / "follow_up")
        report_uploads(tables)


if __name__ == "__main__":
    main()
