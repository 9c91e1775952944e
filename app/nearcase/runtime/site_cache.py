"""What a server keeps of its sites' data, so that it reads only what has changed."""

from collections import Counter
from collections.abc import Callable, Set, Sized
from threading import Lock
from typing import Generic, TypeVar

from nearcase.runtime.database.schema import Scope
from nearcase.runtime.process import Runtime
from nearcase.runtime.snapshot import Snapshot

T = TypeVar("T", bound=Sized)


class SiteCache(Generic[T]):
    """The latest value of each scope, for any thread. An erasure drops those of its site."""

    def __init__(self, runtime: Runtime, most_rows: int) -> None:
        self._most_rows = most_rows
        self._values: dict[Scope, T] = {}
        self._erasures: Counter[str] = Counter()
        self._lock = Lock()
        runtime.on_refresh.append(self._drop)

    def update(self, scope: Scope, updated: Callable[[T | None], T]) -> T:
        """What `updated` makes of the scope's value. Past the limit, the oldest other values are evicted."""
        erasures = self._erasures[scope.site]
        value = updated(self._values.get(scope))
        with self._lock:
            if self._erasures[scope.site] == erasures:
                others = {each: kept for each, kept in self._values.items() if each != scope}
                while others and len(value) + sum(map(len, others.values())) > self._most_rows:
                    del others[next(iter(others))]
                self._values = others | {scope: value}
        return value

    def _drop(self, _: Snapshot, erased: Set[str]) -> None:
        with self._lock:
            self._erasures.update(erased)
            self._values = {scope: kept for scope, kept in self._values.items() if scope.site not in erased}
