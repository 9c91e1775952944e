"""Bounds on what is under way at once: each site's requests, and the work on one key."""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial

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


class KeyedLocks:
    """A lock for each key, which exists only while it is held or awaited."""

    def __init__(self, _: object) -> None:
        self._locks: dict[Hashable, asyncio.Lock] = {}
        self._users: dict[Hashable, int] = {}

    async def acquire(self, key: Hashable) -> Callable[[], None]:
        """The function that releases it."""
        if key not in self._locks:
            self._locks[key], self._users[key] = asyncio.Lock(), 0
        self._users[key] += 1
        try:
            await self._locks[key].acquire()
        except BaseException:
            self._leave(key)
            raise
        return partial(self._release, key)

    def _release(self, key: Hashable) -> None:
        self._locks[key].release()
        self._leave(key)

    def _leave(self, key: Hashable) -> None:
        self._users[key] -= 1
        if not self._users[key]:
            del self._locks[key], self._users[key]
