"""When a patient's risk counts as rising."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from math import log

from nearcase.domain import wording
from nearcase.domain.scores.comparisons import VisitComparison
from nearcase.domain.scores.prediction import DECIMALS, Interval
from nearcase.domain.spec import Direction, Outcome, Spec, Tier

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
    # An earlier score of the same time, whose place this one takes.
    replaces: str | None = None
    # Whether its score has the warning of that name, so that its tier is never `low`.
    unused_result: bool = False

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
    # That visit's score, and the features that only one side of the comparison has.
    compared_with: str | None = None
    left_out: tuple[str, ...] = ()
    # The compared features that the latest visit lacks, whose last known values stand in.
    carried_forward: tuple[str, ...] = ()
    # The risk whose tier decides the alert: the latest visit's or, if higher, that with such values.
    alert_probability: float | None = None

    def basis(self, spec: Spec) -> list[str]:
        """What the comparison did about missing tests, as sentences without their full stops."""
        named = {
            "Left out, since only one side has them": self.left_out,
            "Carried forward from an earlier visit": self.carried_forward,
        }
        return [
            f"{what}: {', '.join(wording.label(spec.by_name[name]) for name in names)}"
            for what, names in named.items()
            if names
        ]


@dataclass(frozen=True, slots=True)
class Movement:
    """What one comparison shows."""

    comparison: VisitComparison
    course: Course
    change: float


def telling(movements: Sequence[Movement], lower_is_worse: bool) -> Movement:
    """The largest clear worsening, or else the largest clear gain, or else the fullest comparison.

    So a further comparison can never hide a worsening. Of equals, the first is given.
    """
    worse = Course.FALLING if lower_is_worse else Course.RISING
    if clear := [one for one in movements if one.course is not Course.STABLE]:
        return max(clear, key=lambda one: (one.course is worse, abs(one.change)))
    return max(movements, key=lambda one: len(one.comparison.after))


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
