"""Lengths of follow-up among the columns. They are known only afterwards, and the outcome depends on them.

Being low in those with the event does not make a column one, since many measurements are. Its name does, or
its going with the named time even among the censored, which nothing known at the start can.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from nearcase.domain.cases.values import FLAG_WORDS, choice_key
from nearcase.domain.matching import listed
from nearcase.domain.spec import OBSERVED_AT, Kind
from nearcase.domain.wording import estimate
from nearcase.inspection.contrasts import rank_contrast, ranks
from nearcase.inspection.endings import ALIVE, LOST
from nearcase.inspection.proposals import is_in_catalogue
from nearcase.kernels.arrays import Bools, Floats
from nearcase.specs.table_column import TableColumn
from nearcase.specs.time_column import unit_in
from nearcase.specs.training_spec import SpecDraft
from nearcase.tabular.cells.dates import read_dates
from nearcase.tabular.columns import split_unit

_MOST_ENDINGS = 5
_LEAST_TIMES = 6
# A score, such as a coma scale, has fewer values.
_LEAST_UNNAMED_TIMES = 20
_TRACKING_CORRELATION = 0.7
_FOLLOW_UP = re.compile(
    r"follow|surv(?!ey)|censor|(time|days|months|years)[ _.]?(to|until)|futime|lenfol"
    r"|(?<![a-z])(fu|fup|os|dfs|dss|pfs|rfs|tte)(?![a-z])"
    r"|^(time|days|weeks|months|years)$|随访|生存|nachbeob|überleb|suivi|seguim|superviv|sobreviv",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"time|dur[aé]|dur$|zeit|dauer|temps|délai|tiempo|tempo|tijd|时间|时长|期間|^tt?[_.]|^los$|stay",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Time:
    column: TableColumn
    values: Floats
    evidence: str
    # Whether more speaks for it than its going with the outcome.
    is_certain: bool
    # Whether its values are spread as follow-up's are.
    has_shape: bool = False


def find_times(draft: SpecDraft, outcome: TableColumn, columns: Sequence[TableColumn]) -> list[Time]:
    """Those of the columns that may be lengths of follow-up, besides any that the spec names."""
    numbers = {column: lengths_in(column, draft) for column in columns if not _is_measurement(column.header)}
    lengths = {column: each for column, each in numbers.items() if each is not None and _could_be_time(each)}
    endings, given = _endings(outcome, draft), named_time(draft)
    found = [
        _beside_time(column, values, given, endings) if given else _by_itself(column, values, endings)
        for column, values in lengths.items()
    ]
    times = {time.column: time for time in found if time}
    for time in sorted(times.values(), key=lambda each: not each.is_certain):
        for column, values in lengths.items():
            is_weaker = column not in times or times[column].is_certain < time.is_certain
            if is_weaker and ends_with(values, time.values):
                evidence = f"It often equals {listed([time.column.header])}, as a time to another event does."
                times[column] = Time(column, values, evidence, time.is_certain, time.has_shape)
    return list(times.values())


def named_time(draft: SpecDraft) -> Time | None:
    """The time that the spec names, if it holds numbers or dates."""
    column = draft.find(draft.keys.outcome.time_column)
    values = lengths_in(column, draft) if column else None
    return Time(column, values, "", True) if column and values is not None else None


def lengths_in(column: TableColumn, draft: SpecDraft) -> Floats | None:
    """The column's numbers, or its dates as days from `observed_at`."""
    if column.kind is Kind.NUMBER:
        return column.values
    start = draft.find(OBSERVED_AT)
    return _days(column) - _days(start) if start and column.holds_dates else None


def ends_with(one: Floats, other: Floats) -> bool:
    """Whether they are times to two events: often equal, and otherwise always in the same order."""
    is_equal = one == other
    is_ordered = min((one < other).mean(), (one > other).mean()) < 0.02
    return bool(is_equal.mean() > 0.2 and is_ordered and len(np.unique(one[is_equal])) >= _LEAST_TIMES)


def _days(column: TableColumn) -> Floats:
    days = {
        cell: time.toordinal()
        for cell, time in read_dates(column.cells).items()
        if isinstance(time, datetime)
    }
    return np.array([days.get(cell, np.nan) for cell in column.cells], dtype=np.float64)


def _is_measurement(header: str) -> bool:
    unit = split_unit(header)[1] or ""
    return (is_in_catalogue(header) or "%" in header or "/" in unit) and not _FOLLOW_UP.search(header)


def _could_be_time(values: Floats) -> bool:
    filled = values[~np.isnan(values)]
    return len(np.unique(filled)) >= _LEAST_TIMES and bool((filled < 0).mean() < 0.02)


def _endings(outcome: TableColumn, draft: SpecDraft) -> list[Bools]:
    """For each way to read the outcome, the rows that ended in an event. There is one where it is plain."""
    if not 2 <= len(outcome.key_counts) <= _MOST_ENDINGS:
        return []
    keys = draft.keys.outcome

    def meaning(name: str) -> str:
        return str(FLAG_WORDS.get(choice_key(name), choice_key(name)))

    meanings = {key: meaning(key) for key in outcome.key_counts}
    rows = np.array([meanings.get(key, "") for key in outcome.keys])
    event = keys.event or draft.roles.event or ("1" if outcome.is_yes_or_no and not keys.censored else "")
    others = set(meanings.values()) - set(map(meaning, [event, *keys.competing]))
    plain = set(map(meaning, keys.censored)) or {
        each for each in others if each in ("0.0", "c") or ALIVE.fullmatch(each) or LOST.fullmatch(each)
    }
    readings = [plain] if plain else [{each} for each in sorted(others)]
    return [~np.isin(rows, [*censored, ""]) for censored in readings]


def _by_itself(column: TableColumn, values: Floats, endings: Sequence[Bools]) -> Time | None:
    """In follow-up, events come from the very start, and the others last longer, up to the study's end."""
    is_named = bool(_FOLLOW_UP.search(split_unit(column.header)[0]))
    is_duration = bool(_TIME.search(column.header) or unit_in(column.header) or column.holds_dates)
    for ended in endings:
        contrast = rank_contrast(values, ended)
        if contrast.z > -2:
            continue
        events, others = (values[rows & ~np.isnan(values)] for rows in (ended, ~ended))
        middle, late, last = np.quantile(others, [0.5, 0.75, 0.99])
        start = np.quantile(events, 0.1) / middle if middle else np.inf
        has_shape = (
            contrast.difference < -0.5
            and contrast.z < -4
            and (start < 0.25 and last < 2 * late and (values == 0).mean() < 0.1)
            and len(column.counts) >= _LEAST_UNNAMED_TIMES
        )
        is_certain = (is_named and start < 0.7) or (is_duration and has_shape)
        is_possible = is_duration and start < 0.35 and contrast.difference < -0.35
        if is_certain or is_possible or (has_shape and len(endings) == 1):
            short = estimate(float(np.median(events)), 2)
            evidence = f"Its median is {short} where there was an event, and {estimate(middle, 2)} elsewhere."
            return Time(column, values, evidence, bool(is_certain), bool(has_shape))
    return Time(column, values, "Its name says so.", False) if is_named else None


def _beside_time(column: TableColumn, values: Floats, given: Time, endings: Sequence[Bools]) -> Time | None:
    is_censored = ~endings[0] if endings else np.zeros(len(values), dtype=np.bool_)
    rows = is_censored & ~np.isnan(values + given.values)
    ranked = np.array([ranks(values[rows]), ranks(given.values[rows])])
    has_spread = rows.sum() >= _LEAST_UNNAMED_TIMES and ranked.std(axis=1).all()
    if ends_with(values, given.values) or (has_spread and np.corrcoef(ranked)[0, 1] > _TRACKING_CORRELATION):
        return Time(column, values, f"It runs as long as {listed([given.column.header])} does.", True)
    is_named = _FOLLOW_UP.search(split_unit(column.header)[0])
    return Time(column, values, "Its name says so.", False) if is_named else None
