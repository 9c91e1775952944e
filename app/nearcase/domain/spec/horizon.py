"""The time within which an outcome falls, such as "5 years"."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import MAXYEAR, datetime, timedelta
from typing import Self

PRESENT = "present"
DAYS_IN = {"hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
_DURATION = re.compile(r"([1-9][0-9]{0,3}) (hour|day|week|month|year)s?")


@dataclass(frozen=True)
class Horizon:
    count: int
    # A key of DAYS_IN.
    unit: str

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        """The duration, or None for "present" and for what is no duration."""
        parts = _DURATION.fullmatch(text or "")
        return cls(int(parts[1]), f"{parts[2]}s") if parts else None

    @classmethod
    def within(cls, days: float, unit: str) -> Self | None:
        """The longest whole horizon within so many days: in `unit`, or a smaller one if that loses much."""
        units = [name for name in ("years", "months", "days", "hours") if DAYS_IN[name] <= DAYS_IN[unit]]
        fitting = [cls(int(days / DAYS_IN[name]), name) for name in units if days >= DAYS_IN[name]]
        return next((each for each in fitting if each.days >= 0.8 * days), fitting[-1] if fitting else None)

    @property
    def days(self) -> float:
        return self.count * DAYS_IN[self.unit]

    def after(self, start: datetime) -> datetime:
        """When it ends, by the calendar."""
        if self.unit not in ("months", "years"):
            return start + timedelta(self.days)
        years, month = divmod(start.month - 1 + self.count * (12 if self.unit == "years" else 1), 12)
        year = min(start.year + years, MAXYEAR)
        return start.replace(year=year, month=month + 1, day=min(start.day, monthrange(year, month + 1)[1]))

    def __str__(self) -> str:
        return f"{self.count} {self.unit.removesuffix('s') if self.count == 1 else self.unit}"


def end_of_horizon(start: datetime, horizon: str | None) -> datetime:
    """When a spec's horizon ends. "present" ends where it starts."""
    duration = Horizon.parse(horizon)
    return duration.after(start) if duration else start
