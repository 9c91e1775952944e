"""FHIR's dates, which may give only a year or a month."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from nearcase.domain.cases.times import parse_time

_PARTIAL = re.compile(r"(?P<year>[0-9]{4})(-(?P<month>[0-9]{2}))?")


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


def completed_months(birth: datetime, moment: datetime, zone: tzinfo) -> int:
    born, day = birth.astimezone(zone), moment.astimezone(zone)
    return 12 * (day.year - born.year) + day.month - born.month - (day.day < born.day)
