"""Which earlier visits a patient's present state is compared with, and on which features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from nearcase.domain.cases.case import Value

WINDOW = timedelta(days=365)
Features = Mapping[str, Value]


@dataclass(frozen=True, slots=True)
class Visit:
    score_id: str
    at: datetime
    # Those that the model uses.
    features: Features


@dataclass(frozen=True, slots=True)
class Comparison:
    """An earlier visit and the present, each cut down to the features that both have.

    A test that only one of them has changes what is known, and not the patient.
    """

    score_id: str
    before: Features
    after: Features
    left_out: frozenset[str]


@dataclass(frozen=True)
class Present:
    """What is known of a patient now: each feature's latest value within the window."""

    features: Features
    # The last visit that said something new.
    latest: Visit
    comparisons: Sequence[Comparison]

    @classmethod
    def of(cls, visits: Sequence[Visit]) -> Self:
        """From one visit or more, the earliest first."""
        last = _last_with_news(visits)
        latest, earlier = visits[last], visits[:last]
        within = [one for one in earlier if latest.at - one.at <= WINDOW]
        before = [one for one in earlier if latest.at - one.at > WINDOW]
        features = {name: value for one in (*within, latest) for name, value in one.features.items()}
        # Where every visit repeats the first, that is the one to compare with.
        baselines = [*_as_the_window_began(before, features), *within] if last else visits[:-1][:1]
        comparisons = [_compared(one, features) for one in baselines]
        # A visit whose every value is still the latest would only be compared with itself.
        measured = {name: one for one in (*within, latest) for name in one.features}
        useful = [
            one
            for one in comparisons
            if any(not last or measured[name].score_id != one.score_id for name in one.after)
        ]
        return cls(features, latest, useful)


def _last_with_news(visits: Sequence[Visit]) -> int:
    """The position of the last visit that does more than repeat all or part of the last such before it."""
    last = 0
    for position, visit in enumerate(visits):
        if not visit.features.items() <= visits[last].features.items():
            last = position
    return last


def _as_the_window_began(before: Sequence[Visit], features: Features) -> list[Visit]:
    """The last visit to have each feature, so that a rise alerts for a year after it is first seen."""
    found, unseen = [], set(features)
    for visit in reversed(before):
        if not unseen.isdisjoint(visit.features):
            found.append(visit)
            unseen -= visit.features.keys()
    return found[::-1]


def _compared(visit: Visit, features: Features) -> Comparison:
    before = {name: value for name, value in visit.features.items() if name in features}
    after = {name: features[name] for name in before}
    return Comparison(visit.score_id, before, after, frozenset(visit.features.keys() ^ features.keys()))
