"""A length of follow-up among the columns. It is known only afterwards, and the outcome depends on it.

Its mark is that events come at any time from the very start, while the others are followed for longer and up
to the study's end. A measurement that is low in the ill seldom reaches down to zero, or stops so sharply.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from nearcase.domain.cases.values import FLAG_WORDS, choice_key
from nearcase.domain.matching import listed
from nearcase.domain.spec import OBSERVED_AT, Kind, TaskKind
from nearcase.domain.spec.catalogue import guess_analyte
from nearcase.domain.spec.horizon import DAYS_IN, Horizon
from nearcase.domain.wording import estimate
from nearcase.inspection.findings import Certainty, TableFinding, how_to_ignore, question_of_leaving_out
from nearcase.kernels.arrays import Bools, Floats
from nearcase.specs.saving import Place
from nearcase.specs.table_column import TableColumn
from nearcase.specs.time_column import unit_in
from nearcase.specs.training_spec import SpecDraft
from nearcase.tabular.cells.dates import read_dates
from nearcase.tabular.columns import split_unit
from nearcase.tasks.time_to_event import LEAST_REACHING

_MOST_ENDINGS = 5
_LEAST_ROWS = 8
_LEAST_TIMES = 6
_FOLLOW_UP = re.compile(
    r"follow|surv|censor|(time|days|months|years)[ _.]?(to|until)|futime|lenfol"
    r"|(?<![a-z])(fu|fup|os|dfs|pfs|rfs|tte)(?![a-z])"
    r"|^(time|days|weeks|months|years)$|随访|生存|nachbeob|überleb|suivi|seguim|superviv|sobreviv",
    re.IGNORECASE,
)
_TIME = re.compile(
    r"time|dur[aé]|zeit|dauer|temps|délai|tiempo|tempo|tijd|时间|时长|期間|^tt?[_.]", re.IGNORECASE
)
_CENSORED = re.compile(r"0\.0|c|[cz]ens\w*|alive|living|lebt?\w*|vivant|vivo|存活|生存|删失")


class _Name(Enum):
    FOLLOW_UP = auto()
    TIME = auto()
    NEUTRAL = auto()
    MEASUREMENT = auto()


class _Ending(NamedTuple):
    """The rows that ended in an event if a certain value means censored, and whether it plainly does."""

    rows: Bools
    is_likely: bool


@dataclass(frozen=True)
class _Time:
    column: TableColumn
    values: Floats
    # The rows whose follow-up ended in an event of any kind.
    ended: Bools

    def __str__(self) -> str:
        short, long = (float(np.nanmedian(self.values[rows])) for rows in (self.ended, ~self.ended))
        return (
            f"Its median is {estimate(short, 2)} where there was an event, and {estimate(long, 2)} elsewhere"
        )


def follow_up(draft: SpecDraft, outcome: TableColumn) -> Iterator[TableFinding]:
    """A question for each time of follow-up that is a feature, or that a horizon needs, and for its event."""
    if not 2 <= len(outcome.key_counts) <= _MOST_ENDINGS:
        return
    keys = draft.keys.outcome
    given = draft.column(keys.time_column) if keys.time_column else None
    needs_time = given is None and Horizon.parse(keys.horizon) is not None
    features = {} if draft.lists_features else draft.features()
    open_columns = {
        column: column.without(draft.keys.features[name].missing) for name, column in features.items()
    }
    open_columns |= {column: column for column in (draft.unused() if needs_time else ())}
    numbers = {column: _lengths(clean, draft) for column, clean in open_columns.items()}
    lengths = {column: values for column, values in numbers.items() if values is not None}
    endings = _endings(outcome, keys.event or draft.roles.event)
    times = [time for column, values in lengths.items() if (time := _as_time(column, values, endings))]
    known = [time.values for time in times] + ([given.values] if given else [])
    times += [
        _Time(column, values, endings[0].rows)
        for column, values in lengths.items()
        if all(column is not time.column for time in times)
        and any(_ends_with(values, each) for each in known)
    ]
    for time in times:
        yield _question(
            time, draft, outcome, is_the_one=needs_time and len(times) == 1, needs_time=needs_time
        )
    if times and len(times) + bool(given) > 1:
        yield from _other_events(
            times, known, [each for each in features.values() if len(each.key_counts) == 2]
        )


def _lengths(column: TableColumn, draft: SpecDraft) -> Floats | None:
    """The column as lengths of time, if it could be that. Dates are days from `observed_at`."""
    if column.kind is Kind.NUMBER:
        values = column.values
    elif (start := draft.find(OBSERVED_AT)) and column.holds_dates:
        values = _days(column) - _days(start)
    else:
        return None
    filled = values[~np.isnan(values)]
    is_length = (
        len(np.unique(filled)) >= _LEAST_TIMES and (filled < 0).mean() < 0.02 and (filled == 0).mean() < 0.1
    )
    return values if is_length and len(filled) > 0.7 * len(values) else None


def _days(column: TableColumn) -> Floats:
    days = {
        cell: time.toordinal()
        for cell, time in read_dates(column.cells).items()
        if isinstance(time, datetime)
    }
    return np.array([days.get(cell, np.nan) for cell in column.cells], dtype=np.float64)


def _endings(outcome: TableColumn, event: str | None) -> list[_Ending]:
    """One for each value that could mean censored. The likeliest comes first."""
    meanings = {key: str(FLAG_WORDS.get(key, key)) for key in outcome.key_counts}
    named = choice_key(event or "1")
    events = {str(FLAG_WORDS.get(named, named))} if event or outcome.is_yes_or_no else set()
    rows = np.array([meanings.get(key, "") for key in outcome.keys])
    censored = sorted(set(meanings.values()) - events)
    endings = [
        _Ending((rows != each) & (rows != ""), len(censored) == 1 or bool(_CENSORED.fullmatch(each)))
        for each in censored
    ]
    return sorted(endings, key=lambda ending: not ending.is_likely)


def _name(header: str) -> _Name:
    name, unit = split_unit(header)
    if _FOLLOW_UP.search(name):
        return _Name.FOLLOW_UP
    if guess_analyte(name) or "%" in header or (unit and "/" in unit):
        return _Name.MEASUREMENT
    return _Name.TIME if _TIME.search(header) or unit_in(header) else _Name.NEUTRAL


def _as_time(column: TableColumn, values: Floats, endings: Sequence[_Ending]) -> _Time | None:
    """The more that its name says, the less that its values need to."""
    name = _name(column.header)
    for ended, is_likely in endings if name is not _Name.MEASUREMENT else ():
        shorter, certainty = _shorter(values, ended)
        if certainty < 2:
            continue
        events, others = (values[rows & ~np.isnan(values)] for rows in (ended, ~ended))
        middle, late, last = np.quantile(others, [0.5, 0.75, 0.99])
        start = np.quantile(events, 0.1) / middle if middle else np.inf
        if (
            (name is _Name.FOLLOW_UP and start < 0.7)
            or (name is _Name.TIME and shorter > 0.6 and certainty > 3 and start < 0.35)
            or (is_likely and shorter > 0.65 and certainty > 4 and start < 0.25 and last < 2.2 * late)
        ):
            return _Time(column, values, ended)
    return None


def _shorter(values: Floats, ended: Bools) -> tuple[float, float]:
    """The chance that a row which ended has the smaller value, and its standard errors above a half."""
    events, others = (np.sort(values[rows & ~np.isnan(values)]) for rows in (ended, ~ended))
    if min(len(events), len(others)) < _LEAST_ROWS:
        return 0.5, 0.0
    below = (events.searchsorted(others, "left") + events.searchsorted(others, "right")) / 2
    chance = float(below.mean() / len(events))
    return chance, (chance - 0.5) * (12 / (1 / len(events) + 1 / len(others))) ** 0.5


def _ends_with(one: Floats, other: Floats) -> bool:
    """Whether they are times to two events: often equal, and otherwise always in the same order."""
    return bool((one == other).mean() > 0.2 and min((one < other).mean(), (one > other).mean()) < 0.02)


def _question(
    time: _Time, draft: SpecDraft, outcome: TableColumn, is_the_one: bool, needs_time: bool
) -> TableFinding:
    header, keys = time.column.header, draft.keys.outcome
    evidence, ignore = f"is this a time of follow-up? {time}.", how_to_ignore(header)
    unit = unit_in(header) if time.column.kind is Kind.NUMBER else "days"
    flags = f"--time {listed([header])}" + ("" if keys.horizon else ' --horizon "5 years" (or your own)')
    flags += "" if unit else " and its --time-unit"
    flags += (
        ", and --event and --competing" if len(outcome.key_counts) > 2 and not outcome.is_yes_or_no else ""
    )
    if keys.time_column:
        advice = f"Is it known only afterwards? Then add {ignore}."
    else:
        advice = f"For a risk within a horizon, add {flags}. To leave it out, add {ignore}."
    if not needs_time:
        advice += " If it is known at scoring, list it under [features] in a spec."
        return question_of_leaving_out("follow_up", header, f"{evidence} {advice}")
    message = f"{evidence} Without it the risk is for any time, not for {keys.horizon}. {advice}"
    horizon, answer = Horizon.parse(keys.horizon), dict[Place, object]()
    is_reached = horizon and unit and (time.values * DAYS_IN[unit] >= horizon.days).sum() >= LEAST_REACHING
    if is_the_one and is_reached and (outcome.is_yes_or_no or len(outcome.key_counts) == 2):
        answer = {("outcome", "time_column"): header, ("outcome", "task"): TaskKind.TIME_TO_EVENT}
    else:
        answer = {("ignore", header): True}
        # A spec with codes cannot do without a horizon.
        if not any(own.codes or own.analyte for own in draft.keys.features.values()):
            answer["outcome", "horizon"] = None
    return TableFinding("follow_up", Certainty.QUESTION, header, message, next(iter(answer)), answer)


def _other_events(
    times: Sequence[_Time], known: Sequence[Floats], flags: Sequence[TableColumn]
) -> Iterator[TableFinding]:
    """A question for each flag that says whether another time ended in its event."""
    rows_of = {flag: np.array(flag.keys) == max(flag.key_counts) for flag in flags}
    sides = [(flag, side) for flag, rows in rows_of.items() for side in (rows, ~rows)]
    partners: dict[TableColumn, _Time] = {}
    for time in times:
        by_outcome = _shorter(time.values, time.ended)[1]
        earlier = [time.values < other for other in known if _ends_with(time.values, other)]
        for flag, rows in sides:
            shorter, certainty = _shorter(time.values, rows)
            is_when_earlier = any(
                each.any() and (each == rows).mean() > 0.9 and rows[each].mean() > 0.9 for each in earlier
            )
            if is_when_earlier or (shorter > 0.7 and certainty > max(by_outcome, 4)):
                partners.setdefault(flag, time)
    for flag, time in partners.items():
        message = (
            f"it goes with the time {listed([time.column.header])}, as another event of follow-up would. "
            f"Is it known only afterwards? Then add {how_to_ignore(flag.header)}. If it is known when a "
            "patient is scored, list it under [features] in a spec."
        )
        yield question_of_leaving_out("later_event", flag.header, message)
