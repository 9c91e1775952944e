"""When an event that was reported alone starts to count.

A feed of deaths names every patient who had the event and nobody else, so its visits are chosen by their
outcome. Each such event is held until its control has an outcome: the nearest visit, in time, without an
event. Whatever share of the other patients a site follows up, the same share of its events then counts.
"""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from datetime import datetime

from nearcase.domain.outcomes.visits import FollowedVisit, index_visits


def releasable(
    patients: Collection[Sequence[FollowedVisit]], complete_until: datetime | None
) -> list[FollowedVisit]:
    """The visits whose held events may now count, from all of a site's patients.

    Up to `complete_until`, every visit has an outcome.
    """
    held = [visit for visits in patients for visit in visits if visit.is_held]
    controls = sorted(
        (visit for visits in patients for visit in index_visits(visits) if not visit.has_event), key=_order
    )

    def is_followed(event: FollowedVisit) -> bool:
        if complete_until and event.observed_at <= complete_until:
            return True
        after = bisect_left(controls, _order(event), key=_order)
        neighbours = controls[max(after - 1, 0) : after + 1]
        return min(neighbours, key=lambda one: abs(one.observed_at - event.observed_at)).outcome is not None

    return list(filter(is_followed, held)) if controls else held


def _order(visit: FollowedVisit) -> tuple[datetime, tuple[str, ...]]:
    return visit.observed_at, visit.score_ids
