"""The lines under a header: which are patients, which are notes, and which are cut short or shifted."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import listed_rows
from nearcase.domain.scores.prediction import Notice
from nearcase.tabular.files import Line
from nearcase.tabular.files.footer import LONGEST_FOOTER, footer_start
from nearcase.tabular.files.header import is_number_or_date

_RULE = re.compile(r"[-=_+` ]{3,}")
# Longer than a code or a mark for a missing value, and no number with its unit.
_NOTE = re.compile(r"\D.{4}|.?[\u4e00-\u9fff]{2}", re.DOTALL)
_LEFT_OUT = {
    "footer": "Left out, as a footer under the table",
    "repeated_header_rows": "Left out, as the header over again",
    "notes": "Ignored, as notes beside the table: the cells past the last column in",
}


class TableBody:
    """Gives each patient's line at the header's width, and then a warning for all else that was there."""

    def __init__(self, header: Sequence[str], width: int, is_workbook: bool) -> None:
        self._header, self._width, self._is_workbook = list(header), width, is_workbook
        self._left_out: dict[str, list[int]] = {code: [] for code in _LEFT_OUT}
        self.row_numbers: list[int] = []

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return tuple(
            Notice(code, f"{_LEFT_OUT[code]}{'' if code == 'notes' else ':'} {listed_rows(sorted(rows))}.")
            for code, rows in self._left_out.items()
            if rows
        )

    def rows(self, lines: Iterable[Line]) -> Iterator[list[str]]:
        """The cells of each patient's line. Raises for a cell too many or too few, which shifts its row."""
        width = self._width
        first: Line | None = None
        last_column: Counter[str] = Counter()
        uncertain: list[Line] = []
        for number, cells in self._above_footer(self._in_table(lines)):
            if len(cells) < width:
                complaint = f"has too few cells: {len(cells)}, where the header has {width}. Is it cut short?"
                raise InvalidInput.of(Problem(complaint, row=number))
            if any(cells[width:]):
                self._left_out["notes"].append(number)
                if not self._is_set_apart(number, cells):
                    uncertain.append((number, [cells[width - 1], *filter(None, cells[width:])]))
            else:
                first = first or (number, cells)
                self._check_padding((number, cells), first)
                last_column[cells[width - 1].casefold()] += 1
            self.row_numbers.append(number)
            yield cells[:width]
        self._check_are_notes(uncertain, last_column)

    def _in_table(self, lines: Iterable[Line]) -> Iterator[Line]:
        header = self._header[: self._width]
        for number, cells in lines:
            if not any(own := cells[: self._width]):
                self._left_out["notes"].append(number)
            elif own == header and self._width > 1:
                self._left_out["repeated_header_rows"].append(number)
            elif not all(map(_RULE.fullmatch, filter(None, own))):
                yield number, cells

    def _above_footer(self, lines: Iterable[Line]) -> Iterator[Line]:
        # The lines above the longest footer show what a patient's line is like.
        last: deque[Line] = deque()
        for line in lines:
            last.append(line)
            if len(last) > 4 * LONGEST_FOOTER:
                yield last.popleft()
        held = list(last)
        start = footer_start(held, self._width)
        self._left_out["footer"] = [number for number, _ in held[start:]]
        yield from held[:start]

    def _is_set_apart(self, number: int, cells: Sequence[str]) -> bool:
        """Whether an empty column of a sheet parts the extra cells from the table."""
        # A spreadsheet saves every line at one width, and a stray separator makes just one longer.
        is_from_a_sheet, has_gap = len(cells) <= len(self._header), not cells[self._width]
        if not is_from_a_sheet and not has_gap:
            raise self._too_many_cells(number, len(cells))
        return is_from_a_sheet and has_gap

    def _check_padding(self, line: Line, first: Line) -> None:
        # Empty cells at the end are only padding if the header or every other row has them too.
        number, longer = line if len(line[1]) >= len(first[1]) else first
        if len(line[1]) != len(first[1]) and len(longer) > len(self._header):
            raise self._too_many_cells(number, len(longer))

    def _check_are_notes(self, uncertain: Iterable[Line], last_column: Counter[str]) -> None:
        """Raises unless each row ends as others do, and what follows is unlike the last column's values."""
        numbers = sum(count for cell, count in last_column.items() if is_number_or_date(cell))
        is_numeric = 2 * numbers > last_column.total() - last_column[""]
        for number, (last, *extra) in uncertain:
            ends_well = is_number_or_date(last) if is_numeric else last and last.casefold() in last_column
            if not ends_well or any(
                cell.casefold() in last_column or not _NOTE.match(cell) for cell in extra
            ):
                raise self._too_many_cells(number, self._width + len(extra))

    def _too_many_cells(self, row: int, count: int) -> InvalidInput:
        complaint = (
            f"has too many cells: {count}, where the header has {self._width}. "
            "Name every column, and put a cell that holds the separator in quotes."
        )
        if self._is_workbook:
            complaint = (
                f"has a cell past column {self._width}, the last with a name. If the row is shifted, "
                "move its cells back. Otherwise, give that column a name in the header."
            )
        return InvalidInput.of(Problem(complaint, row=row))
