"""Bounds on each site's requests under way, so that one site cannot starve the others."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from nearcase.domain.errors import Busy


class ConcurrencyLimit:
    def __init__(self, what: str, most: int) -> None:
        self._refusal = f"This site has {most:,} {what} under way, which is the limit. Try again shortly."
        self._most = most
        self.waiting: Counter[str | None] = Counter()

    @contextmanager
    def slot(self, site: str | None) -> Iterator[None]:
        """Counts one request for the length of a `with` block. Raises Busy at the limit."""
        if self.waiting[site] >= self._most:
            raise Busy(self._refusal)
        self.waiting[site] += 1
        try:
            yield
        finally:
            self.waiting[site] -= 1
