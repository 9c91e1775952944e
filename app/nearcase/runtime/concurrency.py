"""A bound on how many requests each site has under way."""

from collections import Counter
from dataclasses import dataclass, field

from nearcase.domain.errors import Busy


@dataclass(frozen=True)
class ConcurrencyLimit:
    """A bound on each site's requests under way, so that one site cannot starve the others."""

    what: str
    most: int
    waiting: Counter[str | None] = field(default_factory=Counter)


@dataclass(slots=True)
class Slot:
    """Counts one request against a limit for the length of a `with` block. Raises Busy at the limit."""

    limit: ConcurrencyLimit
    site: str | None

    def __enter__(self) -> None:
        limit = self.limit
        if limit.waiting[self.site] >= limit.most:
            raise Busy(
                f"This site has {limit.most:,} {limit.what} under way, which is the limit. Try again shortly."
            )
        limit.waiting[self.site] += 1

    def __exit__(self, *_: object) -> None:
        self.limit.waiting[self.site] -= 1
