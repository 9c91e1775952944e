"""The one reader of CSV, xlsx and data frames. Cells stay text until a spec says what they are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, islice
from typing import Any

from nearcase.domain.errors import InvalidInput, Problem, TooLarge
from nearcase.domain.limits import Limits
from nearcase.domain.matching import fold, listed, misspelt, shown
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID
from nearcase.tabular.files import ROWS_OF_A_SHEET
from nearcase.tabular.files.delimited import read_delimited
from nearcase.tabular.files.header import (
    HEADER_WINDOW,
    check_is_not_garbled,
    check_is_not_units,
    column_names,
    find_header,
)
from nearcase.tabular.files.text import decode

Line = tuple[int, list[str]]
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]
    # Each as wide as the header, with no space around a cell. Empty rows are left out.
    rows: Sequence[tuple[str, ...]]
    # As a spreadsheet numbers them.
    row_numbers: Sequence[int]
    # None for a workbook or a data frame, whose numbers are always written with a point.
    separator: str | None = ","
    warnings: tuple[Notice, ...] = ()
    encoding_is_guessed: bool = False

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
    if data.startswith(_OLD_OFFICE):
        raise InvalidInput("This is an old .xls file, or one with a password. Save it as plain xlsx or CSV.")
    if data.startswith(_ZIP):
        # Imported here, so that a start need not wait for openpyxl.
        from nearcase.tabular.files.workbook import read_workbook

        records, warnings = read_workbook(data, limits)
        table = _table(records, limits)
        return replace(table, separator=None, warnings=(*warnings, *table.warnings))
    decoded = decode(data, encoding)
    records, separator = read_delimited(decoded.text, limits)
    table = replace(_table(records, limits), separator=separator, encoding_is_guessed=decoded.is_guessed)
    if table.encoding_is_guessed:
        check_is_not_garbled(table.header)
    return table


def _table(records: Iterable[list[str]], limits: Limits) -> Table:
    lines = _filled_lines(records, limits)
    top = list(islice(lines, HEADER_WINDOW))
    (header_row, header_cells), *below = top[find_header([cells for _, cells in top]) :]
    header = column_names(header_cells, header_row)
    for number, cells in below[:1]:
        check_is_not_units(cells, number)
    even = _even_lines(chain(below, lines), len(header), len(header_cells))
    rows, row_numbers = _body(even, limits)
    return _without_unnamed_columns(Table(header, rows, row_numbers))


def _filled_lines(records: Iterable[list[str]], limits: Limits) -> Iterator[Line]:
    # Excel can export every row of a sheet as bare separators.
    most_columns, last_row = limits.table_columns, max(ROWS_OF_A_SHEET, 2 * limits.table_rows)
    for number, record in enumerate(records, 1):
        if number > last_row:
            raise TooLarge(f"The table is over the limit of {last_row:,} rows, empty ones included.")
        if any(record) and any(cells := list(map(str.strip, record))):
            if len(cells) > most_columns and any(cells[most_columns:]):
                raise TooLarge(f"Row {number} is over the limit of {most_columns:,} columns.")
            yield number, cells


def _even_lines(lines: Iterable[Line], width: int, padded_width: int) -> Iterator[Line]:
    """The lines at the header's width. Raises for a cell too many or too few, which shifts its row."""
    first: Line | None = None
    for number, cells in lines:
        first = first or (number, cells)
        if len(cells) < width:
            complaint = f"has too few cells: {len(cells)}, where the header has {width}. Is it cut short?"
            raise InvalidInput.of(Problem(complaint, row=number))
        # Empty cells at the end are only padding if the header or every other row has them too.
        longer_row, longer = (number, cells) if len(cells) >= len(first[1]) else first
        if any(cells[width:]):
            raise _too_many_cells(number, len(cells), width)
        if len(cells) != len(first[1]) and len(longer) > padded_width:
            raise _too_many_cells(longer_row, len(longer), width)
        yield number, cells[:width]


def _too_many_cells(row: int, count: int, width: int) -> InvalidInput:
    complaint = (
        f"has too many cells: {count}, where the header has {width}. "
        "Name every column, and put a cell that holds the separator in quotes."
    )
    return InvalidInput.of(Problem(complaint, row=row))


def _body(lines: Iterable[Line], limits: Limits) -> tuple[list[tuple[str, ...]], list[int]]:
    rows, row_numbers = [], []
    # Clinical columns repeat a few values, so sharing equal cells saves most of a table's memory.
    seen: dict[str, str] = {}
    for number, cells in islice(lines, limits.table_rows + 1):
        rows.append(tuple(map(seen.setdefault, cells, cells)))
        row_numbers.append(number)
    limits.check_rows(len(rows))
    if not rows:
        raise InvalidInput("The table has a header but no rows.")
    return rows, row_numbers


def _without_unnamed_columns(table: Table) -> Table:
    """The table without columns that have no name, such as a margin or a data frame's row numbers."""
    if all(table.header):
        return table
    unnamed = [position for position, name in enumerate(table.header) if not name]
    filled = ", ".join(str(position + 1) for position in unnamed if any(table.cells(position)))
    notice = Notice("unnamed_columns", f"Ignored, since the header gives them no name: columns {filled}.")
    return replace(
        table,
        header=tuple(filter(None, table.header)),
        rows=[tuple(compress(row, table.header)) for row in table.rows],
        warnings=(notice,) if filled else (),
    )


def read_frame(frame: Any, limits: Limits) -> Table:
    """Every row, numbered as under a header in a spreadsheet. An index of patients or times is a column."""
    if frame.empty or frame.columns.nlevels > 1 or not any(fold(str(name)) for name in frame.columns):
        raise InvalidInput("The data frame needs at least one row, and one level of column names.")
    limits.check_rows(len(frame))
    if len(frame.columns) > limits.table_columns:
        raise TooLarge(f"The data frame is over the limit of {limits.table_columns:,} columns.")
    absent = {fold(PATIENT_ID), fold(OBSERVED_AT)} - {fold(str(name)) for name in frame.columns}
    levels = [
        (name, frame.index.get_level_values(name)) for name in frame.index.names if fold(str(name)) in absent
    ]
    names, columns = zip(*levels, *frame.items(), strict=True)
    header = column_names([str(name).strip() for name in names], row=1)
    rows = list(zip(*map(_frame_cells, columns[: len(header)]), strict=True))
    return _without_unnamed_columns(Table(header, rows, range(2, len(rows) + 2), separator=None))


def _frame_cells(column: Any) -> list[str]:
    # One gap makes pandas hold a column of whole numbers, such as codes or identifiers, as 1.0 and 2.0.
    return [
        "" if is_gap else value.strip() if isinstance(value, str) else str(value).removesuffix(".0")
        for value, is_gap in zip(_frame_values(column), column.isna(), strict=True)
    ]


def _frame_values(column: Any) -> Any:
    """The values in their own types: as a Python float, a float32 of 5.1 is 5.099999904632568."""
    if column.dtype == "category":
        categories = list(column.array.categories.array)
        return [categories[code] if code >= 0 else None for code in column.array.codes]
    return column.array
