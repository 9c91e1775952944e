"""Which earlier visits a patient's present state is compared with, and on which features."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import datetime, timedelta
from operator import itemgetter
from typing import NamedTuple, Self

from nearcase.domain.cases.case import Value

WINDOW = timedelta(days=365)
Features = Mapping[str, Value]


class Visit(NamedTuple):
    score_id: str
    at: datetime
    # Those that the model uses, and the risk or number that it gives them.
    features: Features
    level: float | None


class VisitComparison(NamedTuple):
    """An earlier visit and the present, each cut down to the features that both have.

    A test that only one of them has changes what is known, and not the patient.
    """

    visit: Visit
    before: Features
    after: Features
    left_out: Set[str]


class Present(NamedTuple):
    """What is known of a patient now: each feature's latest value within the window."""

    features: Features
    # The last visit that said something new.
    latest: Visit
    comparisons: Sequence[VisitComparison]

    @classmethod
    def of(cls, visits: Sequence[Visit]) -> Self:
        """From one visit or more, the earliest first."""
        last = _last_with_news(visits)
        latest, earlier = visits[last], visits[:last]
        if not earlier:
            # Where every visit repeats the first, that is the one to compare with.
            return cls(latest.features, latest, [_compared(latest, latest.features)] if visits[1:] else [])
        start = latest.at - WINDOW
        within = [one for one in earlier if one.at >= start]
        before = [one for one in earlier if one.at < start]
        features: dict[str, Value] = {}
        for one in (*within, latest):
            features |= one.features
        baselines = [*_as_the_window_began(before, features), *_extremes(_measured_since(within, latest))]
        return cls(features, latest, [_compared(one, features) for one in baselines])

    def unscored(self) -> Iterator[Features]:
        """The cases that the comparisons need a level for, and that are no visit's own."""
        for one in self.comparisons:
            if one.before != one.visit.features:
                yield one.before
            yield from (side for side in (one.after, self.features) if side != self.latest.features)


def _last_with_news(visits: Sequence[Visit]) -> int:
    """The position of the last visit that does more than repeat all or part of the last such before it."""
    last = 0
    for position, visit in enumerate(visits):
        if not visit.features.items() <= visits[last].features.items():
            last = position
    return last


def _measured_since(within: Sequence[Visit], latest: Visit) -> list[Visit]:
    """The visits with a feature that was measured again. Any other would only be compared with itself."""
    found, later = [], set(latest.features)
    for visit in reversed(within):
        if not later.isdisjoint(visit.features):
            found.append(visit)
        later.update(visit.features)
    return found[::-1]


def _extremes(visits: Sequence[Visit]) -> list[Visit]:
    """Of the visits with the same features, the first, the lowest and the highest.

    They all meet the same side of the present, so no other can show a larger change.
    """
    alike: defaultdict[tuple[str, ...], list[tuple[float, int]]] = defaultdict(list)
    for position, visit in enumerate(visits):
        if visit.level is not None:
            alike[tuple(visit.features)].append((visit.level, position))
    kept = {
        one[1] for group in alike.values() for one in (group[0], min(group), max(group, key=itemgetter(0)))
    }
    return [visits[position] for position in sorted(kept)]


def _as_the_window_began(before: Sequence[Visit], features: Features) -> list[Visit]:
    """The last visit to have each feature, so that a rise alerts for a year after it is first seen."""
    found, unseen = [], set(features)
    for visit in reversed(before):
        if not unseen.isdisjoint(visit.features):
            found.append(visit)
            unseen -= visit.features.keys()
    return found[::-1]


def _compared(visit: Visit, features: Features) -> VisitComparison:
    left_out = visit.features.keys() ^ features.keys()
    if not left_out:
        return VisitComparison(visit, visit.features, features, left_out)
    before = {name: value for name, value in visit.features.items() if name in features}
    return VisitComparison(visit, before, {name: features[name] for name in before}, left_out)
