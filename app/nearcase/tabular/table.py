"""The one reader of CSV and xlsx files. Cells stay text until a spec says what they are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from nearcase.domain.errors import InvalidInput, Problem, TooLarge
from nearcase.domain.limits import Limits
from nearcase.domain.matching import fold, listed, misspelt, shown
from nearcase.domain.prediction import Notice
from nearcase.tabular.delimited import read_delimited
from nearcase.tabular.header import HEADER_WINDOW, find_header
from nearcase.tabular.workbook import is_workbook, read_workbook

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    # Each as wide as the header, with no space around a cell. Empty rows are left out.
    rows: Sequence[tuple[str, ...]]
    # As a spreadsheet numbers them.
    row_numbers: Sequence[int]
    # None for a workbook.
    separator: str | None = ","
    warnings: tuple[Notice, ...] = ()

    def position(self, name: str) -> int:
        keys = [fold(header) for header in self.header]
        if fold(name) in keys:
            return keys.index(fold(name))
        near = misspelt(name, self.header)
        mend = f"Did you mean {listed([near])}?" if near else f"Its columns are {listed(self.header)}."
        raise InvalidInput(f'The table has no column "{shown(name)}". {mend}')

    def column(self, name: str) -> list[str]:
        return self.cells(self.position(name))

    def cells(self, position: int) -> list[str]:
        return [row[position] for row in self.rows]


def read_table(data: bytes, encoding: str | None = None, limits: Limits = Limits()) -> Table:
    if len(data) > limits.table_bytes:
        raise TooLarge(f"The table is over the limit of {limits.table_bytes:,} bytes. Split it.")
    separator: str | None = None
    warnings: tuple[Notice, ...] = ()
    if is_workbook(data):
        records, warnings = read_workbook(data, limits)
    else:
        records, separator = read_delimited(data, encoding, limits)
    lines = _filled_lines(records, limits)
    top = list(islice(lines, HEADER_WINDOW))
    start = find_header([cells for _, cells in top])
    header = top[start][1]
    rows, row_numbers = _body(chain(top[start + 1 :], lines), len(header), limits)
    return _named(Table(tuple(header), rows, row_numbers, separator, warnings))


def _filled_lines(records: Iterable[Line], limits: Limits) -> Iterator[Line]:
    for number, record in records:
        cells = list(map(str.strip, record))
        if not any(cells):
            continue
        if any(cells[limits.table_columns :]):
            raise TooLarge(f"Row {number} is over the limit of {limits.table_columns:,} columns.")
        yield number, cells[: limits.table_columns]


def _body(lines: Iterable[Line], width: int, limits: Limits) -> tuple[list[tuple[str, ...]], list[int]]:
    rows, row_numbers = [], []
    # Clinical columns repeat a few values, so sharing equal cells saves most of a table's memory.
    seen: dict[str, str] = {}
    for number, cells in lines:
        if any(cells[width:]):
            complaint = f"has more cells than the header's {width}. Put a cell that holds a comma in quotes."
            raise InvalidInput.of(Problem(complaint, row=number))
        cells += [""] * (width - len(cells))
        rows.append(tuple(map(seen.setdefault, cells[:width], cells)))
        row_numbers.append(number)
        if len(rows) > limits.table_rows:
            raise TooLarge(f"The table is over the limit of {limits.table_rows:,} rows. Split it.")
    if not rows:
        raise InvalidInput("The table has a header but no rows.")
    return rows, row_numbers


def _named(table: Table) -> Table:
    return table
