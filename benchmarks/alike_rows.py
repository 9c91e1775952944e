"""How often an upload's rows are taken for remembered patients.

Each table is dealt into a memory and a file of other patients, with all its features and with five of them.
"""

import csv
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random

from nearcase.domain.cases.case import Case, Sample, Value
from nearcase.domain.cases.values import PLAIN_NUMBER
from nearcase.domain.linkage.uploads import reconcile

NOT_FEATURES = ("outcome", "years", "site", "patient_id", "visit_date")
DRAWS = 5
FILE_ROWS = 80
MEMORY_ROWS = (80, 1000)


def value_of(cell: str) -> Value:
    return float(cell) if PLAIN_NUMBER.fullmatch(cell) else cell


def draws(path: Path, width: int | None, named: bool) -> Iterator[tuple[list[Sample], list[Sample]]]:
    with path.open(encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    columns = [name for name in table[0] if name not in NOT_FEATURES]
    for seed, size in product(range(DRAWS), MEMORY_ROWS):
        random = Random(seed)
        chosen = random.sample(columns, min(width or len(columns), len(columns)))
        samples = [
            Sample(
                Case(
                    {name: value_of(row[name]) for name in chosen if row[name]},
                    {},
                    f"p{at}" if named else None,
                ),
                value_of(row["outcome"]),
            )
            for at, row in enumerate(random.sample(table, min(size + FILE_ROWS, len(table))))
        ]
        yield samples[FILE_ROWS:], samples[:FILE_ROWS]


def fate(memory: list[Sample], file: list[Sample], patients: int) -> str:
    # The memory's last rows are an upload of their own, as long as the file.
    upload_of = {key: 1 + (key >= len(memory) - len(file)) for key in range(len(memory))}
    change = reconcile(dict(enumerate(memory)), file, range(1, len(file) + 1), None, upload_of)
    if change.in_doubt:
        return "asked"
    return "right" if len(memory) + len(change.new) - len(change.replaced) == patients else "wrong"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    folder = parser.parse_args().tables
    paths = sorted([*folder.glob("*.csv"), *folder.glob("follow_up/*.csv")])
    for width, named in product((None, 5), (True, False)):
        fates: dict[str, Counter[str]] = {"new": Counter(), "corrected": Counter()}
        for memory, file in (draw for path in paths for draw in draws(path, width, named)):
            patients = len(memory) + len(file)
            mistaken = [replace(one, outcome="mistaken") for one in file[:2]] + file[2:]
            fates["new"][fate(memory, file, patients)] += 1
            fates["corrected"][fate(memory + mistaken, file, patients)] += 1
        print(f"{width or 'all'} features, {'with' if named else 'without'} identifiers:")
        for kind, counts in fates.items():
            print(f"  {kind}: {dict(counts)}")


if __name__ == "__main__":
    main()
