"""A column's text as the values that a request would carry. A gap is None, and a fault an InvalidInput."""

import re
from collections.abc import Mapping

from nearcase.domain.cases.values import choice_key
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Feature, Kind
from nearcase.tabular.cells.dates import read_dates
from nearcase.tabular.cells.numbers import TableNumbers, is_missing
from nearcase.tabular.columns import Column
from nearcase.tabular.files.table import Table
from nearcase.tabular.files.text import ENCODING_MEND

_ROUNDED_BY_EXCEL = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d\d")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]{3,12}[!?]")
_MAYBE_GARBLED = re.compile(r"[^\x00-\x7f]{2}|[\u2e80-\uffff]")
# How exports keep Excel from dropping the zeros of 000123.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')


class Cells:
    """Each different cell of a column is read once."""

    def __init__(self, table: Table, columns: Mapping[str, Column]) -> None:
        self._table = table
        self._columns = columns
        numeric = [column.position for column in columns.values() if column.feature.kind is Kind.NUMBER]
        self._numbers = TableNumbers(table, numeric)

    def values(self, name: str) -> list[object]:
        column, cells = self._columns[name], self._text(name)
        meanings: Mapping[str, object]
        if column.feature.kind is Kind.NUMBER:
            numbers = self._numbers.of_column(column.position, column.unit or column.feature.unit)
            meanings = {cell: _with_unit(number, column.unit) for cell, number in numbers.items()}
        else:
            meanings = {cell: None if _is_gap(cell, column.feature) else cell for cell in set(cells)}
        return [meanings[cell] for cell in cells]

    def identifiers(self, name: str) -> list[str | InvalidInput | None]:
        return [_identifier(cell, self._table.encoding_is_doubtful) for cell in self._text(name)]

    def times(self, name: str) -> list[object]:
        cells = self._text(name)
        meanings = read_dates(cells)
        return [meanings[cell] for cell in cells]

    def _text(self, name: str) -> list[str]:
        column = self._columns.get(name)
        return self._table.cells(column.position) if column else [""] * len(self._table.rows)


def _with_unit(number: float | InvalidInput | None, unit: str | None) -> object:
    return {"value": number, "unit": unit} if unit and isinstance(number, float) else number


def _is_gap(cell: str, feature: Feature) -> bool:
    """A spec may make `NA` a category of its own."""
    names = (name for category in feature.categories for name in (category.name, *category.aliases))
    return is_missing(cell) and choice_key(cell) not in map(choice_key, names)


def _identifier(cell: str, encoding_is_doubtful: bool) -> str | InvalidInput | None:
    # Taken as an identifier, NA would join every patient without one into a single trend.
    if is_missing(cell):
        return None
    if _ROUNDED_BY_EXCEL.fullmatch(cell):
        return InvalidInput(
            "a spreadsheet has rounded this long number, so patients may have been merged. "
            "Format the column as text, and export it again from its source."
        )
    # A garbled header or category fails to match the spec, but a garbled identifier would be a new patient.
    if encoding_is_doubtful and _MAYBE_GARBLED.search(cell):
        return InvalidInput(f"reads differently in two encodings that the file fits. {ENCODING_MEND}")
    if _SPREADSHEET_ERROR.fullmatch(cell):
        return InvalidInput("a formula that failed or was never calculated. Put the identifier in as text.")
    formula = _TEXT_FORMULA.fullmatch(cell)
    return formula[1] if formula else cell
