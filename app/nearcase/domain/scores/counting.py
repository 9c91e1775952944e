"""Which score an outcome judges."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from nearcase.domain.cases.case import Value
from nearcase.domain.scores.score import Score

EPISODE = timedelta(days=365)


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
    recorded_at: datetime


def counting(recorded: Iterable[RecordedOutcome]) -> Iterator[RecordedOutcome]:
    """The outcomes that count, from a stream in which each patient's stand together.

    A patient counts once in 365 days, by the first visit whose score was a real forecast. Choosing by the
    outcome, or the visit nearest to it, would make the model look better or worse than it is.
    """
    for _, theirs in groupby(recorded, key=lambda one: one.patient_id or (one.score.id,)):
        counted_at: datetime | None = None
        for one in _forecasts(list(theirs)):
            if counted_at is None or one.score.observed_at - counted_at >= EPISODE:
                counted_at = one.score.observed_at
                yield one


def _forecasts(theirs: Sequence[RecordedOutcome]) -> list[RecordedOutcome]:
    """One patient's unretracted scores from before their outcomes, one for each visit, in order."""
    known_since: dict[datetime, datetime] = {}
    for one in theirs:
        known = min(one.recorded_at, one.outcome_at or one.recorded_at)
        known_since[one.score.observed_at] = min(known, known_since.get(one.score.observed_at, known))
    by_visit = {
        one.score.observed_at: one
        for one in sorted(theirs, key=lambda one: (one.score.observed_at, one.score.scored_at))
        if one.score.retracted_at is None and one.score.scored_at <= known_since[one.score.observed_at]
    }
    return list(by_visit.values())
