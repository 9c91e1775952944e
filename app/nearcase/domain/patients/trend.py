"""When a patient counts as getting worse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from math import inf, log
from typing import NamedTuple

from nearcase.domain.cases.case import Value
from nearcase.domain.scores.prediction import DECIMALS
from nearcase.domain.spec import Direction, Tier, TierCutoffs

# How far back a change counts, and for how long it alerts.
WINDOW = timedelta(days=365)
LEAST_LOGIT_CHANGE = 0.4
# Of the high tier's cut-off. With the default tiers it is two percentage points.
LEAST_SHARE_OF_CUTOFF = 0.02 / TierCutoffs().high_above
# For a numeric outcome, in its standard deviations. 0.4 in logit is an effect of about this size.
LEAST_STANDARD_CHANGE = 0.2
_MOST_BASELINES = 64


class Course(StrEnum):
    RISING = "rising"
    FALLING = "falling"
    STABLE = "stable"
    INSUFFICIENT_DATA = "insufficient_data"


class AlertReason(StrEnum):
    ENTERED_HIGH = "entered_high"
    WORSENED = "worsened"


class Baseline(NamedTuple):
    """A state of the patient that later ones are compared with."""

    score_id: str
    observed_at: datetime
    # When the next state began. For the present one, when it did itself.
    until: datetime
    # The risk, or the number.
    level: float
    # The value of each feature that the model uses, or None.
    values: tuple[Value | None, ...]
    lost: tuple[str, ...]


Baselines = tuple[Baseline, ...]


def add_baseline(baselines: Baselines, new: Baseline) -> Baselines:
    """The states that can still decide a comparison, the earliest first and the present last.

    A state that only repeats the present changes nothing. Of those with the same features, one is dropped
    once later ones are as low and as high, since it can then show no larger change than they do.
    """
    if not baselines:
        return (new,)
    if new.values == baselines[-1].values:
        return baselines
    kept, start = [], new.until - WINDOW
    ranges: dict[tuple[bool, ...], tuple[float, float]] = {}
    for one in (baselines[-1]._replace(until=new.until), *baselines[-2::-1]):
        features = tuple([value is None for value in one.values])
        low, high = ranges.get(features, (inf, -inf))
        if one.until >= start and not low <= one.level <= high:
            ranges[features] = min(low, one.level), max(high, one.level)
            kept.append(one)
    if len(kept) > _MOST_BASELINES:
        kept.remove(_least_distinct(kept))
    return (*reversed(kept), new)


def _least_distinct(baselines: Sequence[Baseline]) -> Baseline:
    """The one nearest in level to another, but never the lowest or the highest."""
    ranked = sorted(baselines, key=lambda one: one.level)
    return ranked[min(range(1, len(ranked) - 1), key=lambda at: ranked[at + 1].level - ranked[at - 1].level)]


class Movement(NamedTuple):
    """The levels of a baseline and of the present, each on the features that they share."""

    baseline: Baseline
    before: float
    after: float

    @property
    def change(self) -> float:
        return round(self.after - self.before, DECIMALS)


class Alert(NamedTuple):
    reason: AlertReason
    # The visit at which it was first seen.
    raised_at: datetime


@dataclass(frozen=True)
class TrendRule:
    """For a risk it has the site's cut-offs. For a number it has the training outcomes' spread."""

    cutoffs: TierCutoffs | None = None
    spread: float = 0.0
    direction: Direction | None = Direction.HIGHER_IS_WORSE

    @property
    def sign(self) -> int:
        """What makes a worsening positive."""
        return self.direction.sign if self.direction else 1

    def course(self, before: float, after: float) -> Course:
        """The way of a clear change. One that crosses into the high tier always is."""
        change = round(after - before, DECIMALS)
        if self.cutoffs is None:
            is_clear = abs(change) > LEAST_STANDARD_CHANGE * self.spread
        else:
            is_clear = before <= self.cutoffs.high_above < after or (
                abs(change) >= round(LEAST_SHARE_OF_CUTOFF * self.cutoffs.high_above, DECIMALS)
                and abs(log(after * (1 - before) / (before * (1 - after)))) >= LEAST_LOGIT_CHANGE
            )
        return (Course.RISING if change > 0 else Course.FALLING) if is_clear else Course.STABLE

    def is_worsening(self, before: float, after: float) -> bool:
        return self.sign * (after - before) > 0 and self.course(before, after) is not Course.STABLE

    def deciding(self, movements: Sequence[Movement]) -> Movement:
        """The largest clear worsening, or else the largest clear gain, or else the earliest fullest comparison."""
        clear = [one for one in movements if self.course(one.before, one.after) is not Course.STABLE]
        if not clear:
            return min(movements, key=lambda one: one.baseline.values.count(None))
        return max(clear, key=lambda one: (self.sign * one.change > 0, abs(one.change)))

    def alert(self, baselines: Baselines, movements: Sequence[Movement]) -> Alert | None:
        """The latest cause for an alert, if there is any. `movements` are those of the last baseline."""
        return max(self._alerts(baselines, movements), key=lambda one: one.raised_at, default=None)

    def _alerts(self, baselines: Baselines, movements: Sequence[Movement]) -> Iterator[Alert]:
        tier = self.cutoffs and self.cutoffs.tier_of(baselines[-1].level)
        if self.cutoffs and tier is Tier.HIGH:
            # A new test is no change in the patient, but may be the first sign that they are at high risk.
            below = (one for one in baselines if one.level <= self.cutoffs.high_above)
            yield from (Alert(AlertReason.ENTERED_HIGH, one.until) for one in below)
        if self.direction and tier is not Tier.LOW:
            worse = (one for one in movements if self.is_worsening(one.before, one.after))
            yield from (Alert(AlertReason.WORSENED, one.baseline.until) for one in worse)
