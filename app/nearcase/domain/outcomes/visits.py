"""A patient's visits, each with what is recorded of its outcome."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from nearcase.domain.cases.case import Value

NO_EVENT = 0.0
# A patient counts once in this time.
EPISODE = timedelta(days=365)


class FollowedVisit(NamedTuple):
    observed_at: datetime
    # Its unretracted scores. The last is the latest that has an outcome, or else the latest.
    score_ids: tuple[str, ...]
    # None while nothing is recorded. The rest is as in `ReportedOutcome`.
    outcome: Value | None = None
    at: datetime | None = None
    sent_at: datetime | None = None
    # Whether it is an event that was reported alone. See `held_events`.
    is_held: bool = False

    @property
    def has_event(self) -> bool:
        """Whether an event is recorded, or one that competes with it, for a model that has events."""
        return self.outcome not in (None, NO_EVENT)

    @property
    def known_until(self) -> datetime:
        """The time up to which what is recorded speaks."""
        return self.at or self.sent_at or self.observed_at


def index_visits(visits: Sequence[FollowedVisit]) -> Iterator[FollowedVisit]:
    """Those of a patient's visits, given in order, that would count if all had an outcome."""
    start = None
    for visit in visits:
        if start is None or visit.observed_at - start >= EPISODE:
            start = visit.observed_at
            yield visit
