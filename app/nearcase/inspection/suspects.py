"""Columns that look like a time of follow-up, another outcome, a date or an identifier.

What is certain is asked about at once. The rest is asked about only if the fitted model rests on it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nearcase.domain.matching import listed
from nearcase.domain.spec import Kind
from nearcase.inspection.endings import ALIVE, DEAD
from nearcase.inspection.findings import TableFinding, how_to_ignore
from nearcase.inspection.follow_up import Time, ends_with
from nearcase.inspection.proposals import IF_KNOWN, is_in_catalogue, question_of_leaving_out
from nearcase.specs.table_column import TableColumn
from nearcase.specs.time_column import unit_in, words_in

_OUTCOME = re.compile(
    r"deaths?|died|dead|deceased|expire\w*|mortality|surviv\w+|censor\w*|cnsr|relapse\w*|recur\w*|progress\w+"
    r"|events?|evnt\w*|outcomes?|\w*discharge\w*|readmi\w+"
)
_EARLIER = re.compile(r"prior|prev\w*|past|history|hx|family|father|mother|baseline|predicted|pre")
_DATE = re.compile(r"dates?|datum|fecha|dt|year")
_SERIAL = re.compile(r"key|num|number|nr|no|code|seq\w*|order|index")
# A spreadsheet's days, Stata's and SAS's days, yyyymmdd, and seconds or milliseconds since 1960 or 1970.
_DATE_RANGES = (29_000, 50_000), (10_000, 28_000), (19_500_101, 20_991_231), (6e8, 3e9), (6e11, 3e12)
_LEAST_VALUES = 20
_ROLES = {
    "follow_up": "a time of follow-up",
    "later_event": "another outcome",
    "date": "a date",
    "identifier": "an identifier",
}


@dataclass(frozen=True)
class Suspect:
    code: str
    column: TableColumn
    evidence: str
    is_certain: bool = False
    advice: str = ""

    def question(self, reliance: str = "") -> TableFinding:
        """Leaving it out is proposed only where it is certain."""
        header = self.column.header
        message = (
            f"is this {_ROLES[self.code]}? {self.evidence} {reliance}{self.advice}To leave it out, add "
            f"{how_to_ignore(header)}. {IF_KNOWN}"
        )
        return question_of_leaving_out(self.code, header, message, self.is_certain)


def find_suspects(
    features: Sequence[TableColumn], times: Sequence[Time], named_time: Time | None
) -> list[Suspect]:
    """One for each of the times, and for each of the features that resembles anything."""
    found = {time.column: _time(time, named_time is not None) for time in times}
    measurements = [each for each in features if each.kind is Kind.NUMBER and is_in_catalogue(each.header)]
    rest = [each for each in features if each not in found and each not in measurements]
    for column in rest:
        if suspect := next(_resemblances(column, times, named_time), None):
            found[column] = suspect
    # Where outcomes are headed "OS_STATUS", another status may be one too.
    outcomes = [each.column.header for each in found.values() if each.code == "later_event"]
    for column in rest if any("status" in words_in(header) for header in outcomes) else ():
        if column not in found and "status" in words_in(column.header):
            found[column] = Suspect("later_event", column, "It is headed as the other outcomes are.")
    return list(found.values())


def _time(time: Time, has_time: bool) -> Suspect:
    header = time.column.header
    flags = f'--time {listed([header])} --horizon "5 years" (or your own)'
    flags += "" if unit_in(header) or time.column.holds_dates else " and its --time-unit"
    advice = "" if has_time else f"For a risk within a horizon, add {flags}. "
    return Suspect("follow_up", time.column, time.evidence, time.is_certain, advice)


def _resemblances(column: TableColumn, times: Sequence[Time], named_time: Time | None) -> Iterator[Suspect]:
    words, keys = words_in(column.header), column.key_counts
    is_earlier = any(map(_EARLIER.fullmatch, words))
    for time in times if len(keys) == 2 else ():
        if _ends(column, time, [*times, *filter(None, [named_time])]):
            evidence = f"It goes with the time {listed([time.column.header])}."
            yield Suspect("later_event", column, evidence, time.is_certain)
    if not is_earlier and (any(map(_OUTCOME.fullmatch, words)) or any(map(_is_ending, keys))):
        yield Suspect("later_event", column, "Its name or its values suggest so.")
    values = column.filled_values if column.kind is Kind.NUMBER else np.empty(0)
    if len(keys) >= _LEAST_VALUES and len(values) and values.min() >= 0:
        low, high = np.quantile(values, [0.01, 0.99])
        is_whole = not (values % 1).any()
        is_dated = is_whole and any(first <= low <= high <= last for first, last in _DATE_RANGES)
        if is_dated or (low > 1900 and any(map(_DATE.fullmatch, words))):
            yield Suspect("date", column, "Its numbers are those that programs write for dates.")
        is_unique = len(keys) > 0.9 * len(values)
        is_ordered = max((np.diff(values) > 0).mean(), (np.diff(values) < 0).mean()) > 0.9
        if is_whole and is_unique and (is_ordered or any(map(_SERIAL.fullmatch, words))):
            yield Suspect("identifier", column, "It seems to number the rows.")


def _is_ending(key: str) -> bool:
    return bool(DEAD.fullmatch(key) or ALIVE.fullmatch(key))


def _ends(flag: TableColumn, time: Time, known: Sequence[Time]) -> bool:
    """Whether the flag is named as the time's status, or is set just where that time is the earlier."""
    stem, own = words_in(time.column.header)[:-1], words_in(flag.header)
    if stem and own[:-1] == stem and (own[-1] == "status" or _OUTCOME.fullmatch(own[-1])):
        return True
    is_set = np.array(flag.keys) == max(flag.key_counts)
    earlier = [time.values < other.values for other in known if ends_with(time.values, other.values)]
    return any(
        each.any() and (each == rows).mean() > 0.9 and rows[each].mean() > 0.9
        for each in earlier
        for rows in (is_set, ~is_set)
    )
