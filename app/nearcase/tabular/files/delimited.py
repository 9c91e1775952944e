"""Reading and writing text files whose cells are parted by commas, semicolons, tabs or bars.

The standard library cuts the cells. What stands round it keeps two promises of docs/tables.md. The separator
is found under a title and among decimal commas, where `csv.Sniffer` fails or takes the comma. And a file past
the limit on rows, or on a row's length, is refused before it is laid out in memory.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from nearcase.domain.cases.values import PLAIN_NUMBER
from nearcase.domain.errors import InvalidInput, Problem, TooLarge
from nearcase.domain.limits import Limits
from nearcase.tabular.files.header import HEADER_WINDOW
from nearcase.tabular.files.text import ENCODING_ADVICE

# On a tie the comma loses, since it may be a decimal mark.
_SEPARATORS = "\t;,|"
_STATED_SEPARATOR = re.compile(rf'"?sep=([{_SEPARATORS}])"?[\r\n]+', re.IGNORECASE)
_LONGEST_ROW = 1_000_000
_LINE = re.compile(rf"[^\r\n]{{1,{_LONGEST_ROW + 1}}}(?:\r\n?|\n)?|\r\n?|\n")
_FILLED_ROW = re.compile(rf'(?:[^\s"{_SEPARATORS}]|"[^"]*+")(?:[^"\r\n]++|"[^"]*+")*+')
Cell = str | float | None
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def read_delimited(text: str, limits: Limits) -> tuple[Iterator[list[str]], str]:
    """Every row of the file, empty ones too, and the separator."""
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InvalidInput(f"Line {line} holds a NUL character. Remove it. {ENCODING_ADVICE}")
    limits.check_unread_rows(sum(1 for _ in islice(_FILLED_ROW.finditer(text), limits.table_rows + 2)))
    if stated := _STATED_SEPARATOR.match(text):
        return _rows(text[stated.end() :], stated[1]), stated[1]
    top = text[:_LONGEST_ROW]
    separator = max(_SEPARATORS, key=lambda separator: _regularity(top, separator))
    return _rows(text, separator), separator


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many of the first rows this separator cuts to one width, and that width."""
    widths: Counter[int] = Counter()
    with suppress(InvalidInput, TooLarge):
        for row in islice(_rows(text, separator), 2 * HEADER_WINDOW):
            widths[len(row)] += 1
    cuts = [(count, width) for width, count in widths.items() if width > 1]
    return max(cuts, default=(0, int(separator == ",")))


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    number, row_start, row_end = 1, 0, 0
    has_apostrophes = "'" in text

    def lines() -> Iterator[str]:
        nonlocal row_end
        for line in _LINE.finditer(text):
            row_end = line.end()
            if row_end - row_start > _LONGEST_ROW:
                raise TooLarge(f"Row {number} is over the limit of {_LONGEST_ROW:,} characters.")
            yield line[0]

    try:
        for row in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True):
            yield list(map(_as_meant, row)) if has_apostrophes else row
            number, row_start = number + 1, row_end
    except csv.Error as error:
        complaint = 'a quote is not closed, or text follows it. Inside a quoted cell, write a quote as "".'
        if "field limit" in str(error):
            complaint = f"a cell is over the limit of {csv.field_size_limit():,} characters, or {complaint}"
        raise InvalidInput.of(Problem(complaint, row=number)) from None


def write_csv(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    """CSV in UTF-8, without the byte order mark that programs would take for part of the first header."""
    return csv_lines(chain([header], rows))


def write_csv_for_excel(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> bytes:
    """CSV for a person to open. Excel needs the mark to read UTF-8, and a file in ASCII is better without."""
    text = write_csv(header, rows)
    return text if text.isascii() else codecs.BOM_UTF8 + text


def csv_lines(rows: Iterable[Sequence[Cell]]) -> bytes:
    """The rows as CSV in UTF-8, in which no text can run as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode(errors="replace")


def _inert(cell: Cell) -> Cell:
    """The cell, with an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r", " ")
    return f"'{cell}" if _is_formula(cell) else cell


def _as_meant(cell: str) -> str:
    """The cell without the apostrophe that `_inert` gave it."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell) else cell


def _is_formula(cell: str) -> bool:
    """Also behind apostrophes of its own, so that those can be told from ours."""
    bare = cell.lstrip("'")
    return bare.lstrip().startswith(_FORMULA_STARTS) and not PLAIN_NUMBER.fullmatch(bare)
