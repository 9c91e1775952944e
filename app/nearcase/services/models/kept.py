"""What a server keeps of its sites' data, so that it reads only what has changed."""

from collections import Counter
from collections.abc import Callable, Sized
from threading import Lock
from typing import Generic, TypeVar

from nearcase.store.tables import Scope

T = TypeVar("T", bound=Sized)


class Kept(Generic[T]):
    """The latest value of each scope, for any thread. Beyond `most` rows in all, the oldest others go."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: dict[Scope, T] = {}
        self._times_forgotten: Counter[str] = Counter()
        self._lock = Lock()

    def renewed(self, scope: Scope, renew: Callable[[T | None], T]) -> T:
        """What `renew` makes of the scope's value, which is kept unless the site was forgotten meanwhile."""
        forgotten = self._times_forgotten[scope.site]
        value = renew(self._values.get(scope))
        with self._lock:
            if self._times_forgotten[scope.site] == forgotten:
                others = {each: kept for each, kept in self._values.items() if each != scope}
                while others and len(value) + sum(map(len, others.values())) > self._most:
                    del others[next(iter(others))]
                self._values = others | {scope: value}
        return value

    def forget(self, site: str) -> None:
        with self._lock:
            self._times_forgotten[site] += 1
            self._values = {scope: kept for scope, kept in self._values.items() if scope.site != site}
