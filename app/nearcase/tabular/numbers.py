"""Numbers as spreadsheets write them: 1234.5, 1234,5, 1,234.5, 1.234,5 and 1 234,5."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property

from nearcase.domain.errors import InvalidInput
from nearcase.domain.values import PLAIN_NUMBER
from nearcase.tabular.table import Table

_MISSING = frozenset(["", "?", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n"])
# Among categories these may be answers: "none" for oedema, or "-" for a negative test.
_MISSING_NUMBER = _MISSING | {"-", "--", "–", "—", "/", "none", "missing", "unknown", "未查", "未测", "不详"}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}([{other} '’])[0-9]{{3}}(?:\1[0-9]{{3}})*(?:[{mark}][0-9]+)?")
    for mark, other in (".,", ",.")
}
_LONGEST = 64


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_missing_number(cell: str) -> bool:
    return cell.lower() in _MISSING_NUMBER


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it fits. `1,234` fits both, and `12o` neither."""
    if len(cell) > _LONGEST:
        return {}
    if not cell.isascii():
        # Full-width digits are digits, but a raised one is a power or a footnote.
        cell = "".join(c if c.isdigit() and not c.isdecimal() else _plain(c) for c in cell)
    found = {}
    for mark, other in (".,", ",."):
        if other not in cell and PLAIN_NUMBER.fullmatch(plain := cell.replace(mark, ".")):
            found[mark] = float(plain)
        elif grouped := _GROUPED[mark].fullmatch(cell):
            found[mark] = float(cell.replace(grouped[1], "").replace(mark, "."))
    return found


def _plain(character: str) -> str:
    return "-" if character == "−" else unicodedata.normalize("NFKC", character)


class TableNumbers:
    """Reads a table's numeric columns. A cell such as `1,234` is settled by its column, then by the rest."""

    def __init__(self, table: Table, positions: Iterable[int]) -> None:
        self._table = table
        self._positions = tuple(positions)

    def of_column(self, position: int, unit: str | None = None) -> dict[str, float | InvalidInput | None]:
        """What each different cell of the column means: a number, a gap or a fault."""
        # Excel writes a cell formatted as a percentage with its sign.
        suffix = "%" if unit == "%" else ""
        cells = set(self._table.cells(position))
        found = {cell: readings(cell.removesuffix(suffix).rstrip()) for cell in cells}
        mark = None
        if any(len(set(values.values())) > 1 for values in found.values()):
            mark = self._decimal_mark(_marks_shown(found.values()))
        return {cell: _meaning(cell, values, mark) for cell, values in found.items()}

    def _decimal_mark(self, in_column: set[str]) -> str | None:
        if self._table.separator is None:
            # A workbook's true numbers reach us with points, whatever was typed into its text cells.
            return "workbook"
        marks = in_column or self._in_table
        if len(marks) == 1:
            return next(iter(marks))
        return "workbook" if self._table.separator == "," and not in_column else None

    @cached_property
    def _in_table(self) -> set[str]:
        cells = {cell for position in self._positions for cell in self._table.cells(position)}
        return _marks_shown(map(readings, cells))


def _marks_shown(cells: Iterable[dict[str, float]]) -> set[str]:
    return {next(iter(values)) for values in cells if len(values) == 1}


def _meaning(cell: str, values: dict[str, float], mark: str | None) -> float | InvalidInput | None:
    if len(set(values.values())) == 1:
        return next(iter(values.values()))
    if mark == "workbook":
        mark = "." if "." in cell else None
    if mark in values:
        return values[mark]
    if values:
        return InvalidInput(
            "its comma or point could mark decimals or thousands, and no other cell settles which. "
            "Save the table without thousands separators, or as xlsx with number cells."
        )
    if is_missing_number(cell):
        return None
    if cell.startswith(tuple("<>≤≥＜＞")):
        return InvalidInput("a bound, not a number. Put in the value that you use for it, or leave it empty.")
    return InvalidInput("not a number. Mend the cell, or leave it empty if the value is unknown.")
