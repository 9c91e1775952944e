"""A patient's features in a first row and the outcome in a later one, as REDCap exports its events."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nearcase.specs.table_column import TableColumn
from nearcase.tabular.files.table import Table

# Of the patients with an outcome, and of a baseline column's cells.
_MOST = 0.8


def join_events(
    patient: TableColumn, outcome: TableColumn, time: TableColumn | None, columns: Sequence[TableColumn]
) -> Table | None:
    """Each patient's first row, with the outcome and time of a later one. None for any other kind of table.

    No other value is taken from a later row, since it was not known at the first.
    """
    firsts: dict[str, int] = {}
    endings: dict[int, int] = {}
    for row, (label, key) in enumerate(zip(patient.cells, outcome.keys, strict=True)):
        first = firsts.setdefault(label if label in patient.counts else f"\0{row}", row)
        if key and outcome.keys[endings.get(first, row)] != key:
            return None
        if key:
            endings[first] = row
    starts = [first for first in endings if not outcome.keys[first]]
    ends = [endings[first] for first in starts]
    if len(starts) <= _MOST * len(endings):
        return None
    is_filled = (np.array(column.keys) != "" for column in columns)
    if not any(filled[starts].mean() > _MOST > 1 - _MOST > filled[ends].mean() for filled in is_filled):
        return None
    table, moved = outcome.table, [each for each in (outcome, time) if each]

    def joined(first: int) -> tuple[str, ...]:
        cells = list(table.rows[first])
        for column in moved:
            cells[column.position] = column.cells[endings.get(first, first)] or cells[column.position]
        return tuple(cells)

    numbers = [table.row_numbers[first] for first in firsts.values()]
    return replace(table, rows=list(map(joined, firsts.values())), row_numbers=numbers)
