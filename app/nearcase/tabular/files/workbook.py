"""An xlsx workbook's cells as the text that Excel shows for them."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from nearcase.domain.errors import InvalidInput
from nearcase.domain.limits import Limits
from nearcase.domain.matching import listed
from nearcase.domain.scores.prediction import Notice
from nearcase.tabular.files.workbook_parts import DAMAGED, repack

# The template's second sheet, which explains the first.
GUIDE_SHEET = "Guide"
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MOST_SHEETS_TRIED = 10
# Excel keeps fifteen digits, and makes the rest zeros.
_LARGEST_EXACT = 1e15


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_OFFICE))


def read_workbook(data: bytes, limits: Limits) -> tuple[Iterator[list[str]], tuple[Notice, ...]]:
    """Every row of the first visible sheet that holds a table, from row 1."""
    if data.startswith(_OLD_OFFICE):
        raise InvalidInput("This is an old .xls file, or one with a password. Save it as plain xlsx or CSV.")
    with _damage_refused(), CalamineWorkbook.from_filelike(io.BytesIO(repack(data, limits))) as book:
        # A sheet with a single column is a cover page, unless there is nothing else.
        sheets = _first_two_sheets(book, narrowest=2) or _first_two_sheets(book, narrowest=1)
    if not sheets:
        raise InvalidInput("The workbook is empty: no visible sheet holds anything.")
    message = f"Only the sheet {listed([sheets[0].name])} was read. Send any other as a file of its own."
    warnings = (Notice("other_sheets", message),) if len(sheets) > 1 else ()
    return _with_merges(_rows(sheets[0]), sheets[0]), warnings


@contextmanager
def _damage_refused() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in the reader's Rust is no Exception, and its class cannot be imported.
        if isinstance(error, CalamineError | OverflowError) or type(error).__name__ == "PanicException":
            raise InvalidInput(DAMAGED) from None
        raise


def _first_two_sheets(book: CalamineWorkbook, narrowest: int) -> list[CalamineSheet]:
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible
        and sheet.typ == SheetTypeEnum.WorkSheet
        and sheet.name != GUIDE_SHEET
    ]
    sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names[:_MOST_SHEETS_TRIED])
    return list(islice((sheet for sheet in sheets if sheet.width >= narrowest), 2))


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    with _damage_refused():
        for row in rows:
            yield [cell if type(cell) is str else _text(cell) for cell in row]


def _with_merges(rows: Iterator[list[str]], sheet: CalamineSheet) -> Iterator[list[str]]:
    """A cell merged down several rows, such as one patient's identifier, belongs to each of them."""
    margin = sheet.start[1] if sheet.start else 0
    merges = defaultdict(list)
    for (first_row, column), (last_row, _) in sheet.merged_cell_ranges:
        if last_row > first_row and 0 <= column - margin < sheet.width:
            merges[first_row].append((column - margin, last_row))
    carried: dict[int, tuple[str, int]] = {}
    for index, cells in enumerate(rows):
        if carried or index in merges:
            carried = {column: merge for column, merge in carried.items() if merge[1] >= index}
            carried |= {column: (cells[column], last_row) for column, last_row in merges.get(index, ())}
            for column, (text, _) in carried.items():
                cells[column] = cells[column] or text
        yield cells


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, int | float):
        return str(cell).removesuffix(".0") if abs(cell) < _LARGEST_EXACT else f"{cell:.14E}"
    return cell.value if isinstance(cell, CellError) else str(cell)
