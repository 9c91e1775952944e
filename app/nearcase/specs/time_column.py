"""The column that says how long each patient was followed: its name and its unit."""

import re

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import shown
from nearcase.domain.spec import OBSERVED_AT
from nearcase.specs.roles import Headers
from nearcase.specs.table_column import TableColumn
from nearcase.tabular.columns import split_unit
from nearcase.tabular.follow_up import parse_time_unit

# No single letters: `time_a` is not in years.
_UNIT_WORDS = {
    "hours": "hour hours hrs stunden heures horas 小时",
    "days": "day days tage jours días dias giorni dagen 天",
    "weeks": "week weeks wk wks wochen semaines semanas settimane weken 周",
    "months": "month months mo mos monate mois meses mesi maanden 月",
    "years": "year years yr yrs jahre ans années años anos anni jaren 年",
}
_UNITS = {word: unit for unit, words in _UNIT_WORDS.items() for word in words.split()}
_WORD = re.compile(r"小时|[天周月年]|[A-Z]?[a-zà-ÿ]+|[A-ZÀ-Þ]+(?![a-z])")


def words_in(header: str) -> list[str]:
    """`followUp_days2` as `follow`, `up` and `days`."""
    return [word.lower() for word in _WORD.findall(header)]


def unit_in(header: str) -> str | None:
    """The unit of time that a header states, if it states just one."""
    bracketed = split_unit(header)[1] if header.endswith(tuple(")]）］】")) else None
    if bracketed and (unit := _time_unit(bracketed)):
        return unit
    units = {_UNITS[word] for word in words_in(header) if word in _UNITS}
    return units.pop() if len(units) == 1 else None


def _time_unit(spelling: str) -> str | None:
    return _UNITS.get(spelling.strip().lower()) or parse_time_unit(spelling)


def time_column_keys(column: TableColumn, stated_unit: str | None) -> dict[str, str | None]:
    """`time_column` and `time_unit`, which is None for dates. Raises InvalidInput rather than guess it."""
    headers, header = Headers(column.table), column.header
    if column.holds_dates:
        if headers.find(OBSERVED_AT) is None:
            complaint = f'holds dates. Head the column of dates on which follow-up began "{OBSERVED_AT}".'
            raise InvalidInput.of(Problem(complaint, shown(header)))
        return {"time_column": header, "time_unit": stated_unit and (_time_unit(stated_unit) or stated_unit)}
    bare, suffix = split_unit(header)
    in_header = unit_in(header)
    unit = (_time_unit(stated_unit) or stated_unit) if stated_unit else in_header
    if unit is None:
        complaint = "its header states no unit. Add --time-unit with days, weeks, months or years."
        raise InvalidInput.of(Problem(complaint, shown(header)))
    if in_header not in (None, unit):
        complaint = f"its header says {in_header}, but the time unit given is {shown(unit)}. Make them agree."
        raise InvalidInput.of(Problem(complaint, shown(header)))
    # Without its unit, the name also matches an upload that is headed with another.
    is_bracketed = suffix and parse_time_unit(suffix) == unit and header.endswith(tuple(")]）］】"))
    is_plain = is_bracketed and headers.find(bare) == column.position
    return {"time_column": bare if is_plain else header, "time_unit": unit}
