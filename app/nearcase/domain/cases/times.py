"""Times that can be read only one way: the year comes first."""

import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.spec import OBSERVED_AT

_EARLIEST = datetime(1900, 1, 2, tzinfo=UTC)
# A day covers any sender whose clock or zone is set wrongly.
LEEWAY = timedelta(days=1)
_LONGEST = 64
_ISO = re.compile(r"(\d{4}-\d\d-\d\d|\d{8})([T ]\d\d:?\d\d(:?\d\d([.,]\d+)?)?(Z|[+-][\d:]+)?)?")
_YEAR_FIRST = re.compile(
    r"(?P<year>\d{4}) ?[-/.年] ?(?P<month>\d\d?) ?[-/.月] ?(?P<day>\d\d?)(?: ?日)?"
    r"(?:(?:T|,? |(?<=日))(?P<hour>\d\d?)[:时](?P<minute>\d\d?)分?(?::?(?P<second>\d\d(?:\.\d+)?)秒?)?"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
)


def read_time(raw: object, zone: tzinfo, field: str = OBSERVED_AT) -> datetime:
    """The time in UTC. One that states no zone is in `zone`, and a date alone is that day's start."""
    moment = raw if isinstance(raw, datetime) else parse_time(raw) if isinstance(raw, str) else None
    if moment is None:
        complaint = "not a date. Write it as text, such as 2024-03-04 or 2024-03-04T09:30:00+08:00."
        raise InvalidInput.of(Problem(complaint, field))
    if moment.tzinfo is None:
        check_certain(moment, zone, field)
        moment = moment.replace(tzinfo=zone)
    if moment < _EARLIEST:
        raise InvalidInput.of(Problem("before 1900, so it is no real date. Check the year.", field))
    if moment > datetime.now(UTC) + LEEWAY:
        raise InvalidInput.of(Problem("more than a day in the future. Check the date and the clock.", field))
    return moment.astimezone(UTC)


def start_of(day: date, zone: tzinfo) -> datetime:
    """The time in UTC that a date alone stands for."""
    return datetime.combine(day, time(), zone).astimezone(UTC)


def latest_meaning(moment: datetime, zone: tzinfo) -> datetime:
    """The moment itself or, for the start of a day, which may be a date alone, that day's end."""
    day = moment.astimezone(zone).date()
    if moment != start_of(day, zone):
        return moment
    return start_of(day + timedelta(days=1), zone) - timedelta.resolution


def check_certain(moment: datetime, zone: tzinfo, field: str = OBSERVED_AT) -> None:
    """Raises InvalidInput for a time without an offset that a change of the clocks repeats, or skips."""
    # Some zones change at midnight, and a date alone is certain there too.
    if moment.tzinfo or moment.time() == time():
        return
    first, second = (moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if first.utcoffset() != second.utcoffset():
        what = "came twice" if first.timestamp() < second.timestamp() else "was skipped"
        complaint = (
            f"this time {what} in {zone}, when the clocks changed. Add its offset: "
            f"{first.isoformat()[-6:]} before the change, or {second.isoformat()[-6:]} after it."
        )
        raise InvalidInput.of(Problem(complaint, field))


def parse_time(text: str) -> datetime | None:
    """The time that text with the year first states, with any offset that it has, or None."""
    if len(text) > _LONGEST:
        return None
    text = unicodedata.normalize("NFKC", text).strip().upper()
    try:
        if _ISO.fullmatch(text):
            return datetime.fromisoformat(text)
        parts = _YEAR_FIRST.fullmatch(text)
        return datetime.fromisoformat(_as_iso(parts)) if parts else None
    except ValueError:
        return None


def _as_iso(parts: re.Match[str]) -> str:
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        if hour > 12:
            raise ValueError("a twelve-hour clock has no such hour")
        hour = hour % 12 + (12 if parts["half"] == "PM" else 0)
    day = f"{parts['year']}-{parts['month']:0>2}-{parts['day']:0>2}"
    zone = (parts["zone"] or "").replace("UTC", "Z")
    return f"{day}T{hour:02}:{parts['minute'] or '':0>2}:{parts['second'] or '00'}{zone}"
