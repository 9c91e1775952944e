"""CSV and xlsx files in which a user's text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain

from nearcase.domain.cases.values import PLAIN_NUMBER

Cell = str | float | None
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def write_csv(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    """CSV in UTF-8, without the byte order mark that programs would take for part of the first header."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in chain([header], rows))
    return text.getvalue().encode(errors="replace")


def _inert(cell: Cell) -> Cell:
    """The cell, with an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r", " ")
    is_formula = cell.lstrip().startswith(_FORMULA_STARTS) and not PLAIN_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
