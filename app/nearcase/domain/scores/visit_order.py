"""The order of a patient's visits, where clocks run fast and times are left out."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta, tzinfo
from itertools import groupby, pairwise
from typing import Protocol, TypeVar

from nearcase.domain.cases.times import start_of

# A stamp further ahead of its arrival than this says nothing of the time of day.
_CLOCK_ERROR = timedelta(minutes=15)
_Rank = tuple[datetime, datetime, int]


class Timed(Protocol):
    """A score, as far as its order goes."""

    @property
    def id(self) -> str: ...

    @property
    def observed_at(self) -> datetime: ...

    @property
    def scored_at(self) -> datetime: ...


S = TypeVar("S", bound=Timed)


def in_order(received: Sequence[S], zone: tzinfo) -> Sequence[S]:
    """One score for each visit, the earliest visit first, from a patient's scores in order of arrival.

    Of two scores with one `observed_at`, the later received stands in the place of the first. A visit
    without a time of day follows those of its day that were received before it.
    """
    if all(old.observed_at < new.observed_at for old, new in pairwise(received)) and all(
        score.observed_at <= score.scored_at for score in received
    ):
        return received
    standing = {score.observed_at: score for score in received}
    ranks: dict[datetime, _Rank] = {}
    last_of: dict[date, _Rank] = {}
    for arrival, score in enumerate(_by_arrival(received), 1):
        if score.observed_at in ranks:
            continue
        day = time_of(score).astimezone(zone).date()
        start = start_of(day, zone)
        last = last_of.get(day, (start, start, 0))
        has_time = score.observed_at != start and not _is_ahead(score)
        rank = (time_of(score), score.observed_at, 0) if has_time else (last[0], last[1], arrival)
        ranks[score.observed_at], last_of[day] = rank, max(last, rank)
    return sorted(standing.values(), key=lambda score: ranks[score.observed_at])


def replaced(received: Sequence[Timed]) -> dict[str, str]:
    """By a score's id, that of the one before it with the same `observed_at`."""
    by_time = sorted(received, key=lambda score: score.observed_at)
    return {new.id: old.id for old, new in pairwise(by_time) if old.observed_at == new.observed_at}


def time_of(score: Timed) -> datetime:
    """When the visit was, which cannot be after its arrival."""
    return min(score.observed_at, score.scored_at)


def _is_ahead(score: Timed) -> bool:
    return score.observed_at - score.scored_at > _CLOCK_ERROR


def _by_arrival(received: Sequence[S]) -> Iterator[S]:
    """A table's rows arrive together, so those from a fast clock keep the order of their stamps."""
    for _, together in groupby(received, key=lambda score: score.scored_at):
        rows = list(together)
        ahead = iter(sorted(filter(_is_ahead, rows), key=lambda score: score.observed_at))
        yield from (next(ahead) if _is_ahead(score) else score for score in rows)
