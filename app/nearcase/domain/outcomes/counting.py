"""Which score an outcome judges."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from nearcase.domain.cases.case import Value
from nearcase.domain.outcomes.not_counted import Exclusion
from nearcase.domain.outcomes.timing import Claim
from nearcase.domain.scores.score import Score
from nearcase.domain.spec.horizon import Horizon

EPISODE = timedelta(days=365)
# A score is late once this share of the horizon has gone by since its visit.
LATE = 0.05
MOST_EVENTS_LOST = 0.1


@dataclass(frozen=True, slots=True)
class RecordedOutcome:
    score: Score
    # The identifier that the score is filed under now.
    patient_id: str | None
    outcome: Value
    # The version whose spec the outcome was read by.
    model_version: str
    # When it happened, if that was stated.
    outcome_at: datetime | None
    # When an outcome of this score was first sent, and when this one was.
    recorded_at: datetime
    sent_at: datetime

    @property
    def claim(self) -> Claim:
        return Claim(self.score.observed_at, self.outcome, self.outcome_at, self.sent_at)


@dataclass
class LateScores:
    """Scores made well after their visits. An event that came in between rules its own score out, and where
    that is common the rest must go too, or only the patients who stayed well would be judged.
    """

    horizon: Horizon | None
    events: int = 0
    events_before_the_score: int = 0

    def add(self, one: RecordedOutcome) -> None:
        if self._is_late(one.score) and one.outcome != 0:
            self.events += 1
            self.events_before_the_score += bool(one.outcome_at and one.outcome_at < one.score.scored_at)

    def rules_out(self, one: RecordedOutcome) -> bool:
        return self.events_before_the_score > MOST_EVENTS_LOST * self.events and self._is_late(one.score)

    def _is_late(self, score: Score) -> bool:
        delay = (score.scored_at - score.observed_at) / timedelta(days=1)
        return self.horizon is not None and delay > LATE * self.horizon.days


def one_for_each_visit(recorded: Iterable[RecordedOutcome]) -> Iterator[RecordedOutcome]:
    """The outcome of each unretracted visit from before it. Of two scores of one visit, the later."""
    for _, theirs in groupby(recorded, key=_patient):
        by_visit = {
            one.score.observed_at: one
            for one in sorted(theirs, key=lambda one: one.score.scored_at)
            if not (one.score.retracted_at or (one.outcome_at and one.outcome_at < one.score.observed_at))
        }
        yield from by_visit.values()


def _patient(one: RecordedOutcome) -> object:
    return one.patient_id or (one.score.id,)


def counting(recorded: Iterable[RecordedOutcome], left_out: Counter[Exclusion]) -> Iterator[RecordedOutcome]:
    """The outcomes that count, from a stream in which each patient's stand together. The rest are tallied.

    A patient counts once in 365 days, by the first visit whose score was a real forecast. Choosing by the
    outcome, or the visit nearest to it, would make the model look better or worse than it is.
    """
    for _, theirs in groupby(recorded, key=_patient):
        counted_at: datetime | None = None
        for one in _forecasts(list(theirs), left_out):
            if counted_at is None or one.score.observed_at - counted_at >= EPISODE:
                counted_at = one.score.observed_at
                yield one
            else:
                left_out[Exclusion.SAME_PATIENT] += 1


def _forecasts(theirs: Sequence[RecordedOutcome], left_out: Counter[Exclusion]) -> list[RecordedOutcome]:
    """One patient's unretracted scores from before their outcomes, one for each visit, in order."""
    known_since: dict[datetime, datetime] = {}
    for one in theirs:
        known = min(one.recorded_at, one.outcome_at or one.recorded_at)
        known_since[one.score.observed_at] = min(known, known_since.get(one.score.observed_at, known))
    by_visit: dict[datetime, RecordedOutcome] = {}
    for one in sorted(theirs, key=lambda one: (one.score.observed_at, one.score.scored_at)):
        if one.score.retracted_at:
            left_out[Exclusion.RETRACTED] += 1
        elif one.score.scored_at > known_since[one.score.observed_at]:
            left_out[Exclusion.SCORED_AFTER_OUTCOME] += 1
        else:
            left_out[Exclusion.SCORED_AGAIN] += one.score.observed_at in by_visit
            by_visit[one.score.observed_at] = one
    return list(by_visit.values())
