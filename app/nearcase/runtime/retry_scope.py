"""Which changes to the snapshot put a unit of work out of date."""

from collections.abc import Collection, Set
from enum import Enum, auto
from operator import attrgetter

from nearcase.runtime.snapshot import Site, Snapshot


class RetryScope(Enum):
    """Short work is retried after any change to its site.

    Long work might then never end. So it starts from a snapshot that is known to be current, and counts as
    done before any change that leaves its own part of the site alone.
    """

    SITE = auto()
    # Retry after a change to its model's version or memory, or a merge of a patient whom it names.
    MEMORY = auto()
    # Also retry after any erasure at this site.
    SCORES = auto()
    # Retry only after an erasure or a merge at this site: for work that may store an older model's figures.
    PATIENTS = auto()

    def is_invalidated(
        self, old: Snapshot, new: Snapshot, site: str | None, models: Collection[str], patients: Set[str]
    ) -> bool:
        """Whether work on these models and patients, begun under `old`, must be done again."""
        # An operator's command may have read any part of the snapshot.
        if site is None:
            return old.generation != new.generation
        before, now = old.sites[site], new.sites[site]
        if before.routing_revision != now.routing_revision:
            return True
        if self is RetryScope.PATIENTS:
            return before.erasures != now.erasures or before.merged_into != now.merged_into
        if self is RetryScope.SITE or not models:
            return old.active_versions != new.active_versions or before != now
        has_erased, refiled = before.erasures != now.erasures, _refiled(before, now)
        if (has_erased and self is RetryScope.SCORES) or not refiled.isdisjoint(patients):
            return True
        # A merge of other remembered patients raises the memory's revision, and changes none of its rows.
        memory = attrgetter("version") if refiled and not has_erased else attrgetter("version", "revision")
        return any(
            old.active_versions[model] != new.active_versions[model]
            or memory(before.memories[model]) != memory(now.memories[model])
            for model in models
        )


def _refiled(before: Site, now: Site) -> set[str]:
    """The identifiers on either side of a merge that was made or undone."""
    return {one for merge in before.merged_into.items() ^ now.merged_into.items() for one in merge}
