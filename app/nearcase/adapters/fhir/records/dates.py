"""FHIR's dates, which may give only a year or a month, and the date of an Observation."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from nearcase.adapters.fhir.records.resources import Observation
from nearcase.domain.cases.times import parse_time

_PARTIAL = re.compile(r"(?P<year>[0-9]{4})(-(?P<month>[0-9]{2}))?")
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class TimeSpan:
    """The earliest and the latest that a date can mean. As in a request, a day stands for its start."""

    first: datetime
    last: datetime

    @property
    def moment(self) -> datetime | None:
        return self.first if self.first == self.last else None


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


@dataclass(frozen=True, slots=True)
class Dating:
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


def dating_of(observation: Observation, now: datetime, zone: tzinfo, *, is_standing: bool) -> Dating:
    """A result's date. That on which it was issued says only that it was observed no later."""
    is_at_a_moment = observation.effective_date_time or observation.effective_instant
    if is_standing and not is_at_a_moment and (dating := _of_a_standing_fact(observation, now, zone)):
        return dating
    if span := span_of(observation.effective, zone):
        return Dating(span.first, span.last, span.last, is_standing)
    issued = span_of(observation.issued, zone)
    last = issued.last if issued else _LATEST
    return Dating(_EARLIEST, last, last, is_standing)


def _of_a_standing_fact(observation: Observation, now: datetime, zone: tzinfo) -> Dating | None:
    """It holds throughout its period, and is dated by when it was stated or else by when it began."""
    period = observation.effective_period
    start, end, issued = (span_of(text, zone) for text in (period.start, period.end, observation.issued))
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
