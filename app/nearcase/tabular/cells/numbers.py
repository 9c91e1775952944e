"""Numbers as spreadsheets write them: 1234.5, 1234,5, 1,234.5, 1.234,5 and 1 234,5."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from string import ascii_lowercase

from nearcase.domain.cases.bounds import Bound, split_bound
from nearcase.domain.cases.values import PLAIN_NUMBER
from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import shown
from nearcase.domain.spec.units import known_unit, unit_name
from nearcase.tabular.columns import split_unit
from nearcase.tabular.files.table import Table

CellValue = float | Bound | InvalidInput | None

_MISSING = frozenset(
    ["", "?", "na", "n/a", "n.a.", "n.a", "#n/a", "#na", "<na>", "nan", "-nan", "\\n"]
    + ["null", "<null>", "(null)", "[null]", "#null!", "<missing>", "(missing)"]
    # Stata and SAS have a mark for each letter.
    + [f".{letter}" for letter in ["", "_", *ascii_lowercase]]
    # HL7's null flavours, which REDCap uses.
    + ["unk", "nask", "asku", "navu"]
)
# A table may keep these as categories of their own. Where a spec has no such category, they are missing.
_UNKNOWN = _MISSING | {
    *("unknown", "not known", "don't know", "missing", "refused", "n/k", "k.a."),
    *("未查", "未测", "不详", "未知"),
    *(f"not {how}" for how in ("recorded", "done", "measured", "tested", "available", "applicable", "asked")),
}
# As surveys label their codes for a gap, often with a reason: "Missing: other".
_NON_RESPONSE = re.compile(
    r"no (answer|data)|not (answered|stated|reported|ascertained|in universe)|inapplicable|refusal"
    r"|(do not|dont|don’t) know|declined to answer|prefer not to (say|answer)|keine angabe"
    r"|(missing|unknown|refused|don't know|not applicable)( ?[:(,/]| - ).*"
)
# Among categories these may be answers: "none" for oedema, "-" for a negative test, or "MSK" for a clinic.
_DASHES = {"-", "--", "---", "–", "—", "―", "/"}
_MISSING_NUMBER = _UNKNOWN | _DASHES | {"none", "ni", "nav", "msk", "nk", ".."}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}([{other} '’])[0-9]{{3}}(?:\1[0-9]{{3}})*(?:[{mark}][0-9]+)?")
    for mark, other in (".,", ",.")
}
_WITH_UNIT = re.compile(r"-?[0-9][0-9.,]* ?([^0-9.,].*)")
_LONGEST = 64
_UNSETTLED = "its comma or point could mark decimals or thousands, and no other cell settles which."


def is_missing(cell: str) -> bool:
    """Whether the cell marks a gap in a column of any kind."""
    # In capitals, NAT is a test or a therapy.
    return cell.lower() in _MISSING or cell == "NaT"


def is_unknown(cell: str) -> bool:
    """Whether the cell marks a gap, or says that the answer is not known."""
    return cell.lower() in _UNKNOWN or is_missing(cell) or bool(_NON_RESPONSE.fullmatch(cell.lower()))


def is_missing_number(cell: str) -> bool:
    """Whether the cell marks a gap in a column of numbers."""
    return cell.lower() in _MISSING_NUMBER or is_unknown(cell)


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


def _number_readings(cell: str) -> dict[str, float]:
    """The readings of a number, or of a bound's limit."""
    return readings(cell) or readings(split_bound(cell)[1])


def _plain(character: str) -> str:
    return "-" if character == "−" else unicodedata.normalize("NFKC", character)


def is_numeric(counts: Counter[str]) -> bool:
    """Whether half of the filled cells are numbers. The rest are then refused, and not made categories."""
    filled = [cell for cell in counts if not is_missing_number(cell)]
    numbers = {cell for cell in filled if readings(cell) or _unit_in(cell)}
    bounds = {cell for cell in filled if split_bound(cell)[0]}
    numeric_rows = sum(counts[cell] for cell in numbers | bounds)
    return bool(numbers) and 2 * numeric_rows >= sum(counts[cell] for cell in filled)


def _unit_in(cell: str) -> str | None:
    parts = _WITH_UNIT.fullmatch(cell[:_LONGEST])
    return known_unit(parts[1]) if parts else None


def with_stated_unit(cell: str, unit: str) -> dict[str, object] | None:
    """The value of a cell such as `15 mg/dL`, if it repeats this unit and has only one reading."""
    comparator, rest = split_bound(cell[:_LONGEST])
    digits, _, stated = rest.partition(" ")
    numbers = set(readings(digits).values())
    if len(numbers) != 1 or not stated or unit_name(stated) != unit_name(unit):
        return None
    number = numbers.pop()
    return {"value": str(Bound(comparator, number)) if comparator else number, "unit": unit}


class TableNumbers:
    """Reads a table's numeric columns. A cell such as `1,234` is settled by its column, then by the rest."""

    def __init__(self, table: Table, positions: Iterable[int]) -> None:
        self._table = table
        self._positions = tuple(positions)

    def of_column(
        self, position: int, unit: str | None = None, is_required: bool = False
    ) -> dict[str, CellValue]:
        """What each different cell of the column means: a number, a bound, a gap or an error."""
        # Excel writes a cell formatted as a percentage with its sign.
        sign = "%" if unit and known_unit(unit) == "%" else ""
        cells = set(self._table.cells(position))
        codes = self._table.codes(position)
        found = {cell: _number_readings(codes.get(cell, cell).removesuffix(sign).rstrip()) for cell in cells}
        in_column = _marks_shown(found.values())
        name = split_unit(self._table.header[position])[0]
        return {
            cell: self._meaning(codes.get(cell, cell), values, in_column)
            if values
            else _gap_or_error(codes.get(cell, cell), name, is_required)
            for cell, values in found.items()
        }

    def _meaning(self, cell: str, values: dict[str, float], in_column: set[str]) -> CellValue:
        number = self._number(cell, values, in_column)
        if isinstance(number, float) and not cell[0].isdigit() and (comparator := split_bound(cell)[0]):
            return Bound(comparator, number)
        return number

    def _number(self, cell: str, values: dict[str, float], in_column: set[str]) -> CellValue:
        if len(set(values.values())) == 1:
            return next(iter(values.values()))
        if mark := self._decimal_mark(cell, in_column):
            return values[mark]
        advice = "Save the table without thousands separators, or as xlsx with number cells."
        return InvalidInput(
            f"{_UNSETTLED} {advice if self._table.separator else 'Store it as a number, not as text.'}"
        )

    def _decimal_mark(self, cell: str, in_column: set[str]) -> str | None:
        has_point = "." in cell
        if cell in self._table.typed_points and "," in (marks := in_column or self._in_table):
            return "," if len(marks) == 1 else None
        if self._table.separator is None:
            # A workbook's number cells reach us with points, so those say nothing about its text cells.
            return "." if has_point else "," if "," in in_column else None
        marks = in_column or self._in_table
        if len(marks) == 1:
            return next(iter(marks))
        # Where commas part the cells, numbers are written with points.
        return "." if has_point and self._table.separator == "," and not in_column else None

    @cached_property
    def _in_table(self) -> set[str]:
        cells = {cell for position in self._positions for cell in self._table.cells(position)}
        return _marks_shown(map(_number_readings, cells))


def _marks_shown(cells: Iterable[dict[str, float]]) -> set[str]:
    return {next(iter(values)) for values in cells if len(values) == 1}


def _gap_or_error(cell: str, name: str, is_required: bool) -> InvalidInput | None:
    if is_missing_number(cell):
        return None
    if unit := _unit_in(split_bound(cell)[1]):
        return InvalidInput(
            f'not a number alone. Put the unit in the header, as in "{shown(name)} ({unit})".'
        )
    otherwise = "" if is_required else ", or leave it empty if the value is unknown"
    return InvalidInput(f"not a number. Mend the cell{otherwise}.")
