"""Measuring what a workbook's XML would take in memory, without laying it out."""

import re
from collections import Counter
from functools import cache
from typing import NoReturn
from xml.parsers import expat

from nearcase.domain.errors import TooLarge
from nearcase.domain.limits import Limits
from nearcase.tabular.files.row_limit import check_unread_rows

_LONGEST_RUN = 1_000_000
_OVERLONG = re.compile(rb"<[^<]{%d}" % _LONGEST_RUN)
_DEEPEST = 64
# What one place of the sheet's grid counts against the allowance, filled or not.
_BYTES_A_PLACE = 20


class Survey:
    """Raises TooLarge, or ValueError and ExpatError for XML that no spreadsheet writes."""

    def __init__(self, limits: Limits, allowance: int) -> None:
        self._limits = limits
        self._allowance = allowance
        self._string_lengths: list[int] = []
        self._string_uses: Counter[str] = Counter()

    def measure(self, xml: bytes) -> None:
        check_unread_rows(xml.count(b"</c></row>"), self._limits)
        if _OVERLONG.search(xml):
            raise TooLarge(f"A cell of the workbook is over the limit of {_LONGEST_RUN:,} bytes.")
        part = _Part(self._limits, self._allowance // _BYTES_A_PLACE, len(xml))
        parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = _refuse_doctype
        parser.StartElementHandler = part.start
        parser.EndElementHandler = part.open_tags.remove
        parser.CharacterDataHandler = part.text.append
        parser.Parse(xml, True)
        part.close_text()
        if part.string_lengths and self._string_lengths:
            raise ValueError("two tables of shared strings")
        self._string_lengths += part.string_lengths
        self._string_uses += part.string_uses

    def check_shared_text(self) -> None:
        """A string is stored once, and copied into every cell that names it."""
        lengths = {str(index): length for index, length in enumerate(self._string_lengths)}
        longest = max(self._string_lengths, default=0)
        total = sum(lengths.get(index, longest) * uses for index, uses in self._string_uses.items())
        if total > self._allowance:
            raise TooLarge(f"The workbook's text is over the limit of {self._allowance:,} characters.")


class _Part:
    def __init__(self, limits: Limits, most_places: int, size: int) -> None:
        self.open_tags: list[str] = []
        self.text: list[str] = []
        self.string_lengths: list[int] = []
        self.string_uses: Counter[str] = Counter()
        self._limits, self._most_places, self._size = limits, most_places, size
        self._row = self._column = self._last_row = self._last_column = 0
        self._row_element = 0
        self._is_shared = False
        self._text_of: str | None = None

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self.open_tags.append(name)
        if len(self.open_tags) > _DEEPEST:
            raise ValueError("nested too deeply")
        tag = name.rpartition(":")[2]
        if tag == "c":
            self._move_to(attributes.get("r"))
            self._is_shared = attributes.get("t") == "s"
        elif tag in ("v", "is"):
            self.close_text("cell" if self._is_shared else None)
            if self._row > self._last_row or self._column > self._last_column:
                self._grow()
        elif tag == "row":
            self._row_element, self._column = int(attributes.get("r", self._row_element + 1)), 0
        elif tag == "si":
            self.close_text("string")
        elif tag == "sst" and int(attributes.get("uniqueCount", 0)) > self._size // len("<si/>"):
            raise ValueError("more strings are promised than the part can hold")

    def close_text(self, next_text_of: str | None = None) -> None:
        if self._text_of == "cell":
            self.string_uses["".join(self.text).strip()] += 1
        elif self._text_of == "string":
            self.string_lengths.append(sum(map(len, self.text)))
        self.text.clear()
        self._text_of = next_text_of

    def _move_to(self, reference: str | None) -> None:
        if reference is None:
            self._row, self._column = self._row_element, self._column + 1
        else:
            letters = reference.rstrip("0123456789")
            self._row, self._column = int(reference[len(letters) :]), _column_number(letters)

    def _grow(self) -> None:
        self._last_row, self._last_column = (
            max(self._last_row, self._row),
            max(self._last_column, self._column),
        )
        if self._last_row * self._last_column > self._most_places:
            raise TooLarge(
                f"A sheet reaches row {self._last_row:,} and column {self._last_column:,}. The limit is "
                f"{self._limits.table_rows:,} rows, {self._limits.table_columns:,} columns and "
                f"{self._most_places:,} cells, empty ones included. Delete stray cells, or send CSV."
            )


@cache
def _column_number(letters: str) -> int:
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise ValueError("not a column")
    return sum((ord(letter) - ord("@")) * 26**place for place, letter in enumerate(reversed(letters)))


def _refuse_doctype(*_: object) -> NoReturn:
    raise ValueError("entities can unpack to any size")
