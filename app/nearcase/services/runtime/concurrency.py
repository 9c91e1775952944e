"""Bounds on waiting work, for each site, so that one site cannot starve the others."""

from collections import Counter
from dataclasses import dataclass, field

from nearcase.domain.errors import Busy


@dataclass(frozen=True)
class Lane:
    what: str
    bound: int
    waiting: Counter[str | None] = field(default_factory=Counter)


@dataclass(slots=True)
class Place:
    """A request's place in a lane, held for a `with` block."""

    lane: Lane
    site: str | None

    def __enter__(self) -> None:
        lane = self.lane
        if lane.waiting[self.site] >= lane.bound:
            raise Busy(
                f"This site has {lane.bound:,} {lane.what} under way, which is the limit. Try again shortly."
            )
        lane.waiting[self.site] += 1

    def __exit__(self, *_: object) -> None:
        self.lane.waiting[self.site] -= 1
