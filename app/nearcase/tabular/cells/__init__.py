"""A column's text as the values that a request would carry. A gap is None, and an error an InvalidInput."""

import re
from collections.abc import Mapping

from nearcase.domain.cases.bounds import Bound
from nearcase.domain.cases.missing import matches_code
from nearcase.domain.cases.values import FLAG_WORDS, Prefilled, category_keys, choice_key
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Feature, Kind
from nearcase.tabular.cells.dates import is_date, read_dates
from nearcase.tabular.cells.numbers import (
    CellValue,
    TableNumbers,
    is_missing,
    is_missing_number,
    is_unknown,
    with_stated_unit,
)
from nearcase.tabular.cells.units import ambiguous_unit_errors
from nearcase.tabular.columns import MatchedColumn
from nearcase.tabular.files import UNCALCULATED
from nearcase.tabular.files.table import Table
from nearcase.tabular.files.text import ENCODING_ADVICE

_ROUNDED_BY_EXCEL = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d\d")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]{3,12}[!?]")
_MAYBE_GARBLED = re.compile(r"[^\x00-\x7f]{2}|[\u2e80-\uffff]")
# Read as Western text, this would be a word of four accents and nothing else.
_CHINESE_WORD = re.compile(r"(?<![A-Za-z])[\u4e00-\u9fff]{2,}+(?![A-Za-z]{2})")
# How exports keep Excel from dropping the zeros of 000123.
_TEXT_FORMULA = re.compile(r'="([^"]*)"')
_NO_RESULT = "a formula that was never calculated. Open the workbook in a spreadsheet, and save it."


class Cells:
    """Gives a column's values, one for each row. A column that the table lacks is all gaps."""

    def __init__(self, table: Table, columns: Mapping[str, MatchedColumn]) -> None:
        self._table = table
        self._columns = columns
        numeric = [column.position for column in columns.values() if column.feature.kind is Kind.NUMBER]
        self._numbers = TableNumbers(table, numeric)
        # A header beyond ASCII that matches the spec bears a guessed encoding out.
        self._may_be_garbled = table.encoding_is_guessed and all(c.header.isascii() for c in columns.values())

    def values(self, name: str) -> list[object]:
        """Each row's value for the case reader, None for a gap, or the cell's error."""
        column, cells = self._columns.get(name), self._text(name)
        meanings: dict[str, object]
        if column is None:
            meanings = {"": None}
        elif column.feature.kind is Kind.NUMBER:
            unit = column.unit or column.feature.unit
            numbers = self._numbers.of_column(column.position, unit, column.feature.required)
            meanings = {cell: _with_unit(number, column.unit) for cell, number in numbers.items()}
            meanings |= ambiguous_unit_errors(column, cells, numbers)
            # A code that is no number goes on as it was written, for the reader to take as a gap.
            unread = [cell for cell, number in numbers.items() if isinstance(number, InvalidInput)]
            meanings |= {cell: cell for cell in unread if matches_code(cell, column.feature.missing)}
            if column.unit:
                meanings |= {cell: one for cell in unread if (one := with_stated_unit(cell, column.unit))}
        else:
            written = _label_or_code(set(cells), self._table.codes(column.position), column.feature)
            choices = _choices(set(written.values()), column.feature)
            meanings = {cell: choices[text] for cell, text in written.items()}
        meanings[UNCALCULATED] = InvalidInput(_NO_RESULT)
        return [meanings[cell] for cell in cells]

    def identifiers(self, name: str) -> list[str | InvalidInput | None]:
        """Each row's identifier, None for a gap, or the cell's error."""
        return [_identifier(cell, self._may_be_garbled) for cell in self._text(name)]

    def times(self, name: str) -> list[object]:
        """Each row's time, None for a gap, or the cell's error."""
        cells = self._text(name)
        meanings = read_dates(cells) | {UNCALCULATED: InvalidInput(_NO_RESULT)}
        return [meanings[cell] for cell in cells]

    def durations(self, name: str) -> list[object]:
        """Dates if most of the column's cells are, and otherwise numbers."""
        filled = [cell for cell in set(self._text(name)) if not is_missing_number(cell)]
        return self.times(name) if 2 * sum(map(is_date, filled)) > len(filled) else self.values(name)

    def _text(self, name: str) -> list[str]:
        column = self._columns.get(name)
        return self._table.cells(column.position) if column else [""] * len(self._table.rows)


def _with_unit(number: CellValue, unit: str | None) -> object:
    value = str(number) if isinstance(number, Bound) else number
    return Prefilled(value=value, unit=unit) if unit and isinstance(value, float | str) else value


def _label_or_code(cells: set[str], codes: Mapping[str, str], feature: Feature) -> dict[str, str]:
    """Each cell as its value label or, where the model knows the codes and not the labels, as its code."""
    known = {key for category in feature.categories for key in category_keys(category)}
    if known <= FLAG_WORDS.keys():
        known |= FLAG_WORDS.keys()
    labels = {code: label for label, code in codes.items()}
    # A model whose categories are numbers was trained on codes, though maybe not on each of them.
    knows_codes = known.issuperset(map(choice_key, labels)) or all(map(str.isdigit, known))
    forms = codes if knows_codes and not known.issuperset(map(choice_key, codes)) else labels
    return {cell: forms.get(cell, cell) for cell in cells}


def _choices(cells: set[str], feature: Feature) -> dict[str, object]:
    """What each cell of a flag or a category means. A spec may make `NA` a category of its own."""
    known = {key for category in feature.categories for key in category_keys(category)}
    return {cell: None if is_unknown(cell) and choice_key(cell) not in known else cell for cell in cells}


def identifier_cell(identifier: str) -> str:
    """A cell that reads back as this identifier: between apostrophes, if it would pass for another thing."""
    return f"'{identifier}'" if _needs_apostrophes(identifier) else identifier


def _needs_apostrophes(identifier: str) -> bool:
    bare = identifier.strip("'")
    patterns = _ROUNDED_BY_EXCEL, _SPREADSHEET_ERROR, _TEXT_FORMULA
    return bare != bare.strip() or is_missing(bare) or any(each.fullmatch(bare) for each in patterns)


def _identifier(cell: str, may_be_garbled: bool) -> str | InvalidInput | None:
    if cell.startswith("'") and cell.endswith("'") and cell[1:-1].strip() and _needs_apostrophes(cell):
        return cell[1:-1]
    # Taken as an identifier, NA would join every patient without one into a single trend.
    if is_missing(cell):
        return None
    if _ROUNDED_BY_EXCEL.fullmatch(cell):
        return InvalidInput(
            "a spreadsheet has rounded this long number, so patients may have been merged. "
            "Format the column as text, and export it again from its source."
        )
    # A garbled category fails to match the spec, but a garbled identifier would be a new patient.
    if may_be_garbled and _MAYBE_GARBLED.search(cell) and not _CHINESE_WORD.search(cell):
        return InvalidInput(f"depends on the encoding, which is a guess. {ENCODING_ADVICE}")
    if _SPREADSHEET_ERROR.fullmatch(cell):
        return InvalidInput("a formula that failed or was never calculated. Put the identifier in as text.")
    formula = _TEXT_FORMULA.fullmatch(cell)
    return formula[1] if formula else cell
