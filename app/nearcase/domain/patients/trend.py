"""When a patient counts as getting worse."""

from collections.abc import Sequence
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
# Levels are rounded, so a change that is this near to a threshold is on it.
_ROUNDING = 1e-9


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
    # A bit for each that is None.
    gaps: int
    lost: tuple[str, ...]


Baselines = tuple[Baseline, ...]


def add_baseline(baselines: Baselines, new: Baseline) -> Baselines:
    """The states that can still decide a comparison, the earliest first and the present last.

    A state that only repeats the present changes nothing. Of those with the same features, one is dropped
    once later ones are as low and as high, since it can then show no larger change than they do.
    """
    if not baselines:
        return (new,)
    last = baselines[-1]
    if new.values == last.values:
        return baselines
    kept, start = [new, Baseline(last.score_id, last.observed_at, new.until, *last[3:])], new.until - WINDOW
    lows, highs = {last.gaps: last.level}, {last.gaps: last.level}
    for one in baselines[-2::-1]:
        level, low, high = one.level, lows.get(one.gaps, inf), highs.get(one.gaps, -inf)
        if one.until >= start and not low <= level <= high:
            kept.append(one)
            if level < low:
                lows[one.gaps] = level
            if level > high:
                highs[one.gaps] = level
    if len(kept) > _MOST_BASELINES:
        kept.remove(_least_distinct(kept[1:]))
    return tuple(reversed(kept))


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


class AlertCause(NamedTuple):
    reason: AlertReason
    # The visit at which it was first seen.
    raised_at: datetime


class TrendRule:
    """For a risk it has the site's cut-offs. For a number it has the training outcomes' spread."""

    def __init__(
        self,
        cutoffs: TierCutoffs | None = None,
        spread: float = 0.0,
        direction: Direction | None = Direction.HIGHER_IS_WORSE,
    ) -> None:
        self.cutoffs, self.direction = cutoffs, direction
        # What makes a worsening positive.
        self.sign = direction.sign if direction else 1
        if cutoffs:
            self._least_change = LEAST_SHARE_OF_CUTOFF * cutoffs.high_above - _ROUNDING
        else:
            self._least_change = LEAST_STANDARD_CHANGE * spread + _ROUNDING

    def is_clear(self, before: float, after: float) -> bool:
        """Whether a change counts. One that crosses into the high tier always does."""
        return (self.is_high(after) and not self.is_high(before)) or self.is_large(before, after)

    def is_large(self, before: float, after: float) -> bool:
        return abs(after - before) > self._least_change and (
            self.cutoffs is None
            or abs(log(after * (1 - before) / (before * (1 - after)))) >= LEAST_LOGIT_CHANGE
        )

    def is_high(self, level: float) -> bool:
        return self.cutoffs is not None and level > self.cutoffs.high_above

    def course(self, before: float, after: float) -> Course:
        if not self.is_clear(before, after):
            return Course.STABLE
        return Course.RISING if after > before else Course.FALLING

    def judge(
        self, baselines: Baselines, movements: Sequence[Movement]
    ) -> tuple[Movement | None, AlertCause | None]:
        """The deciding one of the last baseline's movements, and the latest cause for an alert.

        The largest clear worsening decides, or else the largest clear gain, or else the fullest comparison.
        """
        clear = [one for one in movements if self.is_clear(one.before, one.after)]
        worse = [one for one in clear if self.sign * (one.after - one.before) > 0]
        if clear:
            deciding: Movement | None = max(worse or clear, key=lambda one: abs(one.after - one.before))
        else:
            deciding = min(movements, key=lambda one: one.baseline.gaps.bit_count(), default=None)
        tier, alert = self.cutoffs.tier_of(baselines[-1].level) if self.cutoffs else None, None
        if worse and self.direction and tier is not Tier.LOW:
            alert = AlertCause(AlertReason.WORSENED, worse[-1].baseline.until)
        if self.cutoffs and tier is Tier.HIGH:
            # A new test is no change in the patient, but may be the first sign that they are at high risk.
            below = [one.until for one in baselines if one.level <= self.cutoffs.high_above]
            if below and (alert is None or alert.raised_at <= below[-1]):
                alert = AlertCause(AlertReason.ENTERED_HIGH, below[-1])
        return deciding, alert
