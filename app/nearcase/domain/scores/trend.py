"""When a patient's risk counts as rising."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from math import log

from nearcase.domain.scores.prediction import DECIMALS, Interval
from nearcase.domain.spec import Direction, Outcome, Tier

WINDOW = timedelta(days=365)
LEAST_LOGIT_CHANGE = 0.4
LEAST_PROBABILITY_CHANGE = 0.02
# For a numeric outcome, in its standard deviations. 0.4 in logit is an effect of about this size.
LEAST_STANDARD_CHANGE = 0.2


class Course(StrEnum):
    RISING = "rising"
    FALLING = "falling"
    STABLE = "stable"
    INSUFFICIENT_DATA = "insufficient_data"


@dataclass(frozen=True, slots=True)
class Point:
    """One visit under today's model. Where that cannot score it, `reason` says why."""

    score_id: str
    observed_at: datetime
    probability: float | None = None
    tier: Tier | None = None
    probability_when_scored: float | None = None
    value: float | None = None
    interval: Interval | None = None
    value_when_scored: float | None = None
    unfamiliar: bool = False
    reason: str | None = None
    # The features that the visit recorded and today's model does not know, or whose category it does not.
    lost: tuple[str, ...] = ()

    @property
    def level(self) -> float | None:
        return self.probability or self.value


@dataclass(frozen=True, slots=True)
class Trend:
    direction: Course
    change: float | None
    alert: bool
    # The visit that the latest is compared with.
    since: datetime | None
    points: tuple[Point, ...]
    horizon: str | None


def baseline_of(times: Sequence[datetime]) -> int:
    """Which of two or more ordered times the last is compared with."""
    within_window = (position for position, time in enumerate(times[:-1]) if times[-1] - time <= WINDOW)
    return next(within_window, len(times) - 2)


def change_between(before: float, after: float) -> float:
    return round(after - before, DECIMALS)


def course_of_risk(before: float, after: float) -> Course:
    change = change_between(before, after)
    logit_change = log(after / (1 - after)) - log(before / (1 - before))
    return _course(
        change, abs(logit_change) >= LEAST_LOGIT_CHANGE and abs(change) >= LEAST_PROBABILITY_CHANGE
    )


def course_of_value(before: float, after: float, spread: float) -> Course:
    change = change_between(before, after)
    return _course(change, abs(change) > LEAST_STANDARD_CHANGE * spread)


def _course(change: float, is_clear: bool) -> Course:
    if not is_clear:
        return Course.STABLE
    return Course.RISING if change > 0 else Course.FALLING


def is_alert(course: Course, latest_tier: Tier | None, outcome: Outcome) -> bool:
    """A risk alerts when it rises above `low`. A number has no tier: it alerts when it moves the bad way."""
    if latest_tier is not None:
        return course is Course.RISING and latest_tier is not Tier.LOW
    if outcome.direction is None:
        return False
    return course is (Course.RISING if outcome.direction is Direction.HIGHER_IS_WORSE else Course.FALLING)
