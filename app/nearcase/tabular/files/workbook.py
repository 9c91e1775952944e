"""An xlsx workbook's cells as the text that Excel shows for them."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from openpyxl import load_workbook
from openpyxl.cell.read_only import EmptyCell
from openpyxl.utils import range_boundaries

from nearcase.domain.errors import InvalidInput, NearcaseError, TooLarge
from nearcase.domain.limits import Limits
from nearcase.domain.matching import fold, listed, listed_rows
from nearcase.domain.scores.prediction import Notice
from nearcase.tabular.files import GUIDE_SHEET, ROWS_OF_A_SHEET, UNCALCULATED, SheetChoice
from nearcase.tabular.files.header import HEADER_WINDOW, find_header
from nearcase.tabular.files.xlsx_archive import repack

_MOST_SHEETS_TRIED = 10
_MOST_ROWS_NAMED = 10
# Excel keeps fifteen digits, and makes the rest zeros.
_LARGEST_EXACT = 1e15
# In a number format: padding, a colour or a condition; and, as group 1, text that is shown as it stands.
_DECORATION = re.compile(r'[_*].|\[[^\]]*\]|\\? |("[^"]*"|\\.)')
_THREE_AFTER_A_POINT = re.compile(r"[<>≤≥= +-]*\d{1,3}\.\d{3}")

# Its warnings are about what saving would lose, and one of them would put a cell's value in the log.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


class Sheet(NamedTuple):
    # From A1.
    rows: Iterator[list[str]]
    # The text cells such as 1.500, whose point may mark thousands.
    typed_points: frozenset[str]
    warnings: tuple[Notice, ...]


def read_workbook(data: bytes, limits: Limits, choice: SheetChoice) -> Sheet:
    """The chosen sheet, with a warning if another holds a table too, or if it hides rows."""
    try:
        book = _Workbook(data, limits)
        name, *others = [book.named(choice.name)] if choice.name else _likeliest_sheets(book, choice.columns)
        rows, merges = list(book.rows(name)), book.merges(name)
    except NearcaseError:
        raise
    except Exception:
        # openpyxl has no error of its own for a damaged file: it raises whatever the damage leads to.
        message = "The file is damaged, or is not an xlsx workbook. Save it again as xlsx or CSV."
        raise InvalidInput(message) from None
    if not any(rows):
        raise InvalidInput(f"The sheet {listed([name])} is empty.")
    notices = []
    if others:
        advice = "Name another with --sheet, or send it" if choice.columns else "Send any other"
        message = f"Only the sheet {listed([name])} was read. {advice} as a file of its own."
        notices.append(Notice("other_sheets", message))
    if hidden := [number for number in book.hidden_rows(name) if any(rows[number - 1 : number])]:
        message = (
            f"Read, although a filter or a person hid them: {listed_rows(hidden, _MOST_ROWS_NAMED)}. "
            "To leave them out, copy the visible rows to a new sheet."
        )
        notices.append(Notice("hidden_rows", message))
    return Sheet(_filled_out(rows, merges), frozenset(book.typed_points), tuple(notices))


def _likeliest_sheets(book: "_Workbook", columns: Sequence[str]) -> list[str]:
    """The visible sheets that hold a table. Those whose header has more of the columns come first."""
    widths = {name: _width_up_to_two(book.rows(name)) for name in book.sheet_names[:_MOST_SHEETS_TRIED]}
    if not any(widths.values()):
        raise InvalidInput("The workbook is empty: no visible sheet holds anything.")
    # A sheet with a single column is a cover page, unless there is nothing else.
    names = [name for name, width in widths.items() if width == max(widths.values())]

    def columns_found(name: str) -> int:
        top = list(islice(filter(None, book.rows(name)), HEADER_WINDOW))
        headers = {fold(part) for cell in top[find_header(top)] for part in (cell, cell.partition("(")[0])}
        return len(headers.intersection(map(fold, columns)))

    return sorted(names, key=columns_found, reverse=True) if columns and len(names) > 1 else names


class _Workbook:
    def __init__(self, data: bytes, limits: Limits) -> None:
        self._limits = limits
        file, self._outlines, self._awaits_calculation = repack(data, limits)
        book: Any = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        self._sheets = {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}
        self.typed_points: set[str] = set()
        self.sheet_names = [name for name in self._sheets if name != GUIDE_SHEET]

    def named(self, name: str) -> str:
        """The visible sheet of this name, whatever its case. Raises InvalidInput if there is none."""
        for each in (name, *self._sheets):
            if each in self._sheets and fold(each) == fold(name):
                return each
        raise InvalidInput(f"The workbook has no sheet {listed([name])}. It has {listed(self._sheets)}.")

    def hidden_rows(self, name: str) -> list[int]:
        return self._outlines[name].hidden_rows

    def rows(self, name: str) -> Iterator[list[str]]:
        """Each row up to its last value."""
        sheet, outline = self._sheets[name], self._outlines[name]
        # The size that a sheet states may be too small, which would drop rows, or vast.
        sheet.reset_dimensions()
        most_text, most_places = self._limits.unpacked_bytes, self._limits.table_cells
        count = places = characters = width = 0
        for number, cells in enumerate(sheet.iter_rows(), 1):
            row: list[str] = []
            if not cells and number <= ROWS_OF_A_SHEET:
                yield row
                continue
            for cell in (cell for cell in cells if not isinstance(cell, EmptyCell)):
                count += cell.row == number
                is_uncalculated = count in outline.formulas and self._lacks_result(
                    cell, outline.formulas[count]
                )
                if text := UNCALCULATED if is_uncalculated else _text(cell):
                    row += [""] * (cell.column - 1 - len(row))
                    row.append(text)
                    if isinstance(cell.value, str) and _THREE_AFTER_A_POINT.fullmatch(text.strip()):
                        self.typed_points.add(text.strip())
                    characters += len(text)
                    if characters > most_text:
                        raise TooLarge(f"The workbook's text is over the limit of {most_text:,} characters.")
            places, width = places + len(cells), max(width, len(row))
            if number > ROWS_OF_A_SHEET or max(places, number * width if row else 0) > most_places:
                raise TooLarge(
                    f"A sheet reaches row {number:,} and column {max(width, len(cells)):,}. The limit is "
                    f"{self._limits.table_rows:,} rows, {self._limits.table_columns:,} columns and "
                    f"{most_places:,} cells, empty ones included. Delete stray cells, or send CSV."
                )
            yield row
        if count != outline.cell_count:
            raise ValueError("openpyxl drops or moves cells that are out of order")

    def merges(self, name: str) -> dict[int, dict[int, int]]:
        """For each row in which a merge starts: its column, from 0, and its last row."""
        merges: dict[int, dict[int, int]] = defaultdict(dict)
        for column, first_row, _, last_row in map(range_boundaries, self._outlines[name].merged_ranges):
            if column and first_row and last_row:
                merges[first_row][column - 1] = last_row
        return merges

    def _lacks_result(self, formula: Any, gives_text: bool) -> bool:
        # A formula whose result is empty text has no value either, but it has the type of text.
        return self._awaits_calculation or (formula.value is None and not gives_text)


def _width_up_to_two(rows: Iterable[list[str]]) -> int:
    columns: set[int] = set()
    for row in rows:
        columns.update(column for column, text in enumerate(row) if text)
        if len(columns) > 1:
            return 2
    return len(columns)


def _filled_out(rows: list[list[str]], merges: dict[int, dict[int, int]]) -> Iterator[list[str]]:
    """The rows at one width, with a cell that is merged down, such as an identifier, in each of its rows."""
    while not rows[-1]:
        rows.pop()
    width = max(map(len, rows))
    carried: dict[int, tuple[str, int]] = {}
    for number, row in enumerate(rows, 1):
        cells = row + [""] * (width - len(row))
        if carried or number in merges:
            carried = {column: merge for column, merge in carried.items() if merge[1] >= number}
            carried |= {at: (cells[at], last) for at, last in merges.get(number, {}).items() if at < width}
            for column, (text, _) in carried.items():
                cells[column] = cells[column] or text
        yield cells


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return value.replace("_x000D_", "\r")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number_text(value, _bare_format(cell.number_format))
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)


def _number_text(number: float, bare_format: str) -> str:
    """The number in full, as a percentage or with leading zeros if its format shows it so."""
    if "%" in bare_format:
        return f"{100 * number:.14g}%"
    if abs(number) >= _LARGEST_EXACT:
        return f"{number:.14E}"
    text = str(number).removesuffix(".0")
    return text.zfill(len(bare_format)) if text.isdigit() and not bare_format.strip("0") else text


@lru_cache(maxsize=256)
def _bare_format(code: str) -> str:
    """A format's first section without its decoration, and with `t` for any text. Excel allows 255 signs."""
    return _DECORATION.sub(lambda part: "t" if part[1] else "", code[:255]).partition(";")[0]
