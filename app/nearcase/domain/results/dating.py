"""Dates that may give only a year or a month, and the date of an observation."""

import re
from calendar import monthrange
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from nearcase.domain.cases.times import parse_time
from nearcase.domain.results.result import Result, TimeSpan

_PARTIAL = re.compile(r"(?P<year>[0-9]{4})(-(?P<month>[0-9]{2}))?")
EARLIEST, LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def span_of(text: str | None, zone: tzinfo) -> TimeSpan | None:
    """The moments that the text can mean, or None if it is no date. `zone` is for one that states none."""
    try:
        ends = [end.replace(tzinfo=end.tzinfo or zone).astimezone(UTC) for end in _ends(text or "")]
    except (ValueError, OverflowError):
        return None
    return TimeSpan(ends[0], ends[-1]) if ends else None


def _ends(text: str) -> list[datetime]:
    if parts := _PARTIAL.fullmatch(text):
        year, month = int(parts["year"]), int(parts["month"] or 12)
        days = f"{year:04}-{parts['month'] or '01'}-01", f"{year:04}-{month:02}-{monthrange(year, month)[1]}"
        return [datetime.fromisoformat(day) for day in days]
    moment = parse_time(text)
    return [moment] if moment else []


def moment_of(text: str | None, zone: tzinfo) -> datetime | None:
    """The moment, or None unless at least the day is given."""
    span = span_of(text, zone)
    return span.moment if span else None


class Dating(NamedTuple):
    # The earliest and the latest that it can have been observed.
    first: datetime
    last: datetime
    # What the look-back window is counted from.
    holds_until: datetime
    is_standing: bool = False
    # False where the only date moves with the day on which the record is fetched.
    is_fixed: bool = True
    # Whether it is a standing fact whose period has an end.
    has_end: bool = False

    @property
    def is_exact(self) -> bool:
        return self.first == self.last


def dating_of(result: Result, now: datetime, *, is_standing: bool) -> Dating:
    """A result's date. That on which it was issued says only that it was observed no later."""
    if is_standing and result.period and (dating := _of_a_standing_fact(*result.period, result.issued, now)):
        return dating
    if span := result.effective:
        return Dating(span.first, span.last, span.last, is_standing)
    last = result.issued.last if result.issued else LATEST
    return Dating(EARLIEST, last, last, is_standing)


def _of_a_standing_fact(
    start: TimeSpan | None, end: TimeSpan | None, issued: TimeSpan | None, now: datetime
) -> Dating | None:
    """It holds throughout its period, and is dated by when it was stated or else by when it began."""
    stated = [span.first for span in (issued, start) if span]
    if not stated:
        return (
            Dating(end.first, end.first, end.last, is_standing=True, is_fixed=False, has_end=True)
            if end
            else None
        )
    at = next((moment for moment in stated if moment <= now), stated[0])
    if end:
        at = min(at, end.last)
    return Dating(at, at, end.last if end else now if start else at, is_standing=True, has_end=bool(end))


def completed_months(birth: datetime, moment: datetime, zone: tzinfo) -> int:
    born, day = birth.astimezone(zone), moment.astimezone(zone)
    return 12 * (day.year - born.year) + day.month - born.month - (day.day < born.day)
