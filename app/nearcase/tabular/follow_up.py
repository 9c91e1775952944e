"""How long a patient was followed: the column that says so, and its numbers or dates as days."""

import re
from datetime import datetime, tzinfo

from nearcase.domain.cases.times import parse_time, read_time
from nearcase.domain.cases.values import value_reader
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import fold, listed, shown
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import OBSERVED_AT, Feature, Kind, Outcome
from nearcase.domain.spec.horizon import DAYS_IN
from nearcase.domain.spec.units import known_unit
from nearcase.tabular.columns import MatchedColumn, split_unit
from nearcase.tabular.files.table import Table

# The key in JSON.
TIME = "time"
_LONGEST_YEARS = 100
_WEEKS = re.compile("weeks?|wks?|w|周", re.IGNORECASE)
_read_number = value_reader(Feature(TIME, Kind.NUMBER))


def parse_time_unit(spelling: str | None) -> str | None:
    """The key of DAYS_IN that `yrs` or `天` stands for, if any."""
    unit = "weeks" if _WEEKS.fullmatch(spelling or "") else known_unit(spelling or "")
    return unit if unit in DAYS_IN else None


def time_column(table: Table, outcome: Outcome) -> MatchedColumn | None:
    """The table's column of follow-up, with any unit that its header states. None if the spec has none."""
    if (name := outcome.time_column) is None:
        return None
    feature = Feature(name, Kind.NUMBER, required=True)
    stem, own_unit = split_unit(name)
    stems = {fold(name), fold(stem)} if parse_time_unit(own_unit) else {fold(name)}
    exact, others = [], []
    for position, header in enumerate(table.header):
        header_stem, unit = split_unit(header)
        if fold(header) == fold(name):
            # The end of a name such as `time_to_5_years` is no statement of a unit.
            is_stated = header.endswith(tuple(")]）］】")) or outcome.time_unit is None
            exact.append(
                MatchedColumn(feature, position, header, parse_time_unit(unit) if is_stated else None)
            )
        elif fold(header) in stems:
            others.append(MatchedColumn(feature, position, header))
        elif fold(header_stem) in stems:
            others.append(MatchedColumn(feature, position, header, parse_time_unit(unit) or unit))
    if repeats := [
        each.problem for each in table.repeated.values() if fold(split_unit(each.name)[0]) in stems
    ]:
        raise InvalidInput.of(*repeats)
    if not (found := exact or others):
        raise InvalidInput.of(Problem("the table has no such column. Add it, with each follow-up.", name))
    column, *twins = found
    if twins:
        complaint = f'holds "{shown(name)}", and so does "{shown(column.header)}". Remove one.'
        raise InvalidInput.of(Problem(complaint, shown(twins[0].header)))
    if column.unit not in (None, *DAYS_IN):
        raise InvalidInput.of(Problem(_unfit(column.unit), shown(column.header)))
    return column


def read_days(
    raw: object, observed_at: object, reader: CaseReader, column: MatchedColumn | None = None
) -> float | None:
    """Days from a number, a number with its unit, or a date. None for a model that takes no time.

    `column` is the table's, where the value is a cell.
    """
    outcome = reader.spec.outcome
    if outcome.time_column is None:
        if raw is not None:
            raise InvalidInput("this model takes no time of follow-up. Leave it out.")
        return None
    if raw is None or raw == "":
        raise InvalidInput("missing. Give the time until the event, or until last known free of it.")
    end = parse_time(raw) if isinstance(raw, str) else raw
    if isinstance(end, datetime):
        return _days_until(end, observed_at, reader.zone)
    return _days_of(raw, outcome.time_unit, column)


def _days_of(raw: object, unit: str | None, column: MatchedColumn | None) -> float:
    if isinstance(raw, dict):
        if raw.keys() != {"value", "unit"} or not isinstance(raw["unit"], str):
            raise InvalidInput('a time with a unit has just two keys, as in {"value": 18, "unit": "months"}.')
        if (unit := parse_time_unit(raw["unit"])) is None:
            raise InvalidInput(_unfit(raw["unit"]))
        raw = raw["value"]
    try:
        number = _read_number(raw)
    except InvalidInput:
        number = None
    if not isinstance(number, float):
        raise InvalidInput("neither a number nor a date. Write it as 2.5, or as 2024-03-04.")
    if unit is None:
        example = (
            f'"{column.headed_with("days")}" in the header' if column else '{"value": 90, "unit": "days"}'
        )
        raise InvalidInput(f"has no unit. Give a date, or state a unit, as with {example}.")
    if number < 0:
        raise InvalidInput("negative. Follow-up runs forward from the measurements.")
    if (days := number * DAYS_IN[unit]) > _LONGEST_YEARS * DAYS_IN["years"]:
        raise InvalidInput(f"over {_LONGEST_YEARS} years, read in {unit}. Check the value and its unit.")
    return days


def _days_until(end: datetime, observed_at: object, zone: tzinfo) -> float:
    try:
        start = read_time(observed_at, zone)
    except InvalidInput:
        raise InvalidInput(f'a date, so the row needs a date in "{OBSERVED_AT}" to count from.') from None
    try:
        end = read_time(end, zone)
    except InvalidInput as error:
        raise InvalidInput(error.problems[0].message) from None
    # A date alone is that day's start, which is before a visit on the same day.
    if end.astimezone(zone).date() < start.astimezone(zone).date():
        raise InvalidInput(f'before "{OBSERVED_AT}", so the follow-up is negative. Check both dates.')
    return max((end - start).total_seconds(), 0) / 86_400


def _unfit(unit: str | None) -> str:
    return f'the unit "{shown(unit or "")}" does not fit a time. Use one of {listed(DAYS_IN)}.'
