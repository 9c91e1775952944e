"""A column of dates. Whether the day or the month comes first is settled once, for the whole column."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from nearcase.domain.cases.times import parse_time
from nearcase.domain.errors import InvalidInput
from nearcase.tabular.cells.numbers import is_missing_number

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: n for n, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, len(name))
}
_CLOCK = r"(?P<clock>(?:[T:]|,? +)\d\d?:.{2,30})?"
_IN_DIGITS = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d?)" + _CLOCK)
_DAY_THEN_NAME = re.compile(
    r"(?P<day>\d\d?)[-/. ]{0,2}(?P<month>[a-z]{3,9})[-/., ]{0,2}(?P<year>\d{4}|\d\d)" + _CLOCK, re.IGNORECASE
)
_NAME_THEN_DAY = re.compile(
    r"(?P<month>[a-z]{3,9})[-. ]{1,2}(?P<day>\d\d?)[-, ]{1,2}(?P<year>\d{4})" + _CLOCK, re.IGNORECASE
)
_SERIAL = re.compile(r"[2-5]\d{4}([.,]\d+)?")
# Where the year, the month and the day stand.
_ORDERS = {"day first": (2, 1, 0), "month first": (2, 0, 1), "year first": (0, 1, 2)}


def is_date(cell: str) -> bool:
    """Whether the cell can be read as a date in any order of day and month."""
    return bool(_readings(cell))


def read_dates(cells: Iterable[str]) -> dict[str, datetime | InvalidInput | None]:
    """What each different cell of a column means: a time, a gap or an error."""
    found = {cell: _readings(cell) for cell in set(cells)}
    orders = set(_ORDERS).intersection(*(readings for readings in found.values() if readings))
    return {cell: _meaning(cell, readings, orders) for cell, readings in found.items()}


def _meaning(cell: str, readings: dict[str, datetime], orders: set[str]) -> datetime | InvalidInput | None:
    if is_missing_number(cell):
        return None
    if _SERIAL.fullmatch(cell):
        return InvalidInput("not a date, but a spreadsheet's number for one. Format the column as dates.")
    if not readings:
        return InvalidInput("not a date. Write it as 2024-03-04, or as 2024-03-04 09:30.")
    if not orders and len(readings) < len(_ORDERS):
        return InvalidInput("the column mixes day-first and month-first dates. Write them as 2024-03-04.")
    times = {readings[order] for order in orders or readings}
    if len(times) > 1:
        return InvalidInput(
            "ambiguous: its day, month and year could be in another order, and no row settles which. "
            "Write dates as 2024-03-04."
        )
    return times.pop()


def _readings(cell: str) -> dict[str, datetime]:
    """The cell's time under each order that it fits."""
    if digits := _IN_DIGITS.fullmatch(cell):
        parts = digits.groups()
        times = {
            order: _time(parts[year], parts[month], parts[day], digits["clock"])
            for order, (year, month, day) in _ORDERS.items()
        }
        return {order: time for order, time in times.items() if time}
    if named := _DAY_THEN_NAME.fullmatch(cell) or _NAME_THEN_DAY.fullmatch(cell):
        month_number = str(_MONTH_NUMBERS.get(named["month"].lower(), 0))
        time = _time(named["year"], month_number, named["day"], named["clock"])
    else:
        time = parse_time(cell)
    return dict.fromkeys(_ORDERS, time) if time else {}


def _time(year: str, month: str, day: str, clock: str | None) -> datetime | None:
    if len(year) == 2:
        # A measurement lies in the past, so 98 is 1998.
        year = f"20{year}" if 2000 + int(year) <= datetime.now(UTC).year else f"19{year}"
    return parse_time(f"{year}-{month}-{day} {(clock or '').lstrip('T:, ')}")
