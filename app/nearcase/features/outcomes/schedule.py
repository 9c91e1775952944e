"""Which of a patient's visits a steward should find out the outcome of."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from nearcase.domain.cases.case import Value
from nearcase.domain.outcomes.timing import Timing
from nearcase.features.outcomes.counting import EPISODE

# How often follow-up is asked for, where a part of it counts.
REVIEW = timedelta(days=365)
_NO_EVENT = 0.0


@dataclass(frozen=True, slots=True)
class ScheduledVisit:
    score_id: str
    observed_at: datetime
    # What was recorded of it, and when that was last sent. None while nothing is.
    outcome: Value | None
    sent_at: datetime | None


def is_reviewed(timing: Timing) -> bool:
    """Whether an outcome counts before its horizon, and so is worth asking for on the way."""
    return timing.horizon is not None and timing.due(datetime.now(UTC)) is None


@dataclass(frozen=True)
class Schedule:
    timing: Timing
    # Whether the outcome is an event, which settles a visit however early it comes.
    has_event: bool
    now: datetime

    def due_among(self, visits: Sequence[ScheduledVisit]) -> Iterator[tuple[ScheduledVisit, datetime]]:
        """Those of one patient's visits, given in order, that are due, each with since when.

        A patient counts once in 365 days, so a visit is not asked about within that time of one that is, or
        of one with an outcome.
        """
        recorded = [visit.observed_at for visit in visits if visit.sent_at]
        asked: datetime | None = None
        for visit in visits:
            at = visit.observed_at
            if visit.sent_at is None:
                nearest = bisect_right(recorded, at - EPISODE)
                is_answered = nearest < len(recorded) and recorded[nearest] < at + EPISODE
                if is_answered or (asked and at - asked < EPISODE):
                    continue
                asked = at
            if (since := self._next_question(visit)) and since <= self.now:
                yield visit, since

    def _next_question(self, visit: ScheduledVisit) -> datetime | None:
        horizon = self.timing.horizon
        if horizon is None:
            return None if visit.sent_at else visit.observed_at
        end = horizon.after(visit.observed_at)
        if visit.sent_at and (visit.sent_at >= end or (self.has_event and visit.outcome != _NO_EVENT)):
            return None
        return min(end, (visit.sent_at or visit.observed_at) + REVIEW) if is_reviewed(self.timing) else end
