"""A column that is in another unit than its header says. Its few possible values would be wrong unnoticed."""

from collections.abc import Mapping, Sequence

from nearcase.domain.cases.missing import is_missing_code
from nearcase.domain.cases.values import possible_range
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec.units import convert, units_of
from nearcase.tabular.cells.numbers import CellValue
from nearcase.tabular.columns import MatchedColumn


def ambiguous_unit_errors(
    column: MatchedColumn, cells: Sequence[str], meanings: Mapping[str, CellValue]
) -> dict[str, InvalidInput]:
    """An error for each cell that is possible in two units, where most of its column fits only the other."""
    feature, (low, high) = column.feature, possible_range(column.feature)
    if len(units_of(feature)) < 2:
        return {}
    numbers = {
        cell: n for cell, n in meanings.items() if isinstance(n, float) and not is_missing_code(n, feature)
    }

    def possible_in(unit: str | None) -> set[str]:
        return {
            cell for cell, n in numbers.items() if low <= (convert(n, unit, feature) if unit else n) <= high
        }

    as_headed = possible_in(None if column.unit == feature.unit else column.unit)
    for unit in units_of(feature) if len(as_headed) < len(numbers) else ():
        otherwise = possible_in(unit)
        strangers = otherwise - as_headed
        if 2 * sum(cell in strangers for cell in cells) > sum(cell in numbers for cell in cells):
            complaint = (
                f"in doubt, since most of this column looks to be in {unit}. {header_advice(column, unit)}"
            )
            return dict.fromkeys(otherwise & as_headed, InvalidInput(complaint))
    return {}


def header_advice(column: MatchedColumn, unit: str) -> str:
    """A sentence that says how to state this unit in the column's header."""
    return f'If the column is in {unit}, write its header as "{column.headed_with(unit)}".'
