"""Which changes to a site put a use case's work out of date."""

from collections.abc import Collection
from enum import Enum, auto

from nearcase.store.queries.configuration.snapshot import Site, Snapshot


class Basis(Enum):
    """What a use case rests on.

    Short work rests on its whole site. Long work might then never end, so it starts from a snapshot that is
    known to be current, and counts as done before any change that leaves its own part of the site alone.
    """

    SITE = auto()
    # Its model's version and memory, and whom the patients that it names are filed under.
    MEMORY = auto()
    # Those, and patients' stored scores, which any erasure may have taken.
    SCORES = auto()

    def has_changed(
        self, old: Snapshot, new: Snapshot, site: str, model: str, patients: Collection[str | None]
    ) -> bool:
        """Whether long work for this model and these patients, begun under `old`, must be done again."""
        before, now = old.sites[site], new.sites[site]
        if old.active_versions.get(model) != new.active_versions.get(model):
            return True
        has_erased, refiled = before.erasures != now.erasures, _refiled(before, now)
        if (has_erased and self is Basis.SCORES) or not refiled.isdisjoint(patients):
            return True
        held, holds = before.memories.get(model), now.memories.get(model)
        # A merge of other remembered patients raises the memory's revision, and changes none of its rows.
        is_only_refiled = bool(
            refiled and not has_erased and held and holds and held.version == holds.version
        )
        return held != holds and not is_only_refiled


def _refiled(before: Site, now: Site) -> set[str]:
    """The identifiers on either side of a merge that was made or undone."""
    return {one for merge in before.merged_into.items() ^ now.merged_into.items() for one in merge}
