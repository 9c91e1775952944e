"""Registered bundles, and stored data as a later version of its model reads it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from nearcase.bundle.archive import load_bundle, read_manifest
from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.case import Case, Sample, Value
from nearcase.domain.errors import InvalidInput
from nearcase.domain.outcomes.counting import Facts
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Spec
from nearcase.services.models.kept import Kept
from nearcase.services.models.remembered import Remembered
from nearcase.specs.versions.conversion import VersionConverter
from nearcase.store.engine.database import Database
from nearcase.store.queries.configuration import models
from nearcase.store.queries.labels import memory, outcomes
from nearcase.store.tables import Scope

# With a dozen features, each is some 200 MB.
_MOST_KEPT_SAMPLES = 150_000
_MOST_KEPT_OUTCOMES = 1_000_000


@dataclass(frozen=True, eq=False)
class Ledger:
    """All of a site's outcomes, in one version's `terms`."""

    facts: Facts
    terms: str
    progress: outcomes.Progress

    def __len__(self) -> int:
        return len(self.facts)


class Library:
    """A cache of bundles, and of what sites have stored. Every method may wait for the database."""

    def __init__(self, database: Database) -> None:
        self.database = database
        # A snapshot's. A bundle is read again when its entry here changes.
        self.card_revisions: Mapping[tuple[str, str], int] = {}
        self.spec = lru_cache(maxsize=None)(self._read_spec)
        self._bundles = lru_cache(maxsize=16)(self._load)
        self._converters: dict[tuple[str, str, str], VersionConverter] = {}
        self._memories = Kept[Remembered](_MOST_KEPT_SAMPLES)
        self.ledgers = Kept[Ledger](_MOST_KEPT_OUTCOMES)

    def bundle(self, model: str, version: str) -> Bundle:
        return self._bundles(model, version, self.card_revisions.get((model, version), 0))

    def lost_from(self, score: Score, target: Bundle) -> tuple[str, ...]:
        """The score's features that the target does not know, or whose category it does not."""
        if score.model.version == target.version:
            return ()
        losses = self._converter(score.model.version, target).losses(score.case.features)
        return tuple(loss.feature for loss in losses)

    def case_of(self, score: Score, target: Bundle, allow_sparse: bool = False) -> Case:
        """A score's inputs in the target's names and units. Raises InvalidInput if it cannot score them."""
        return self._converted(score.case, score.model.version, target, allow_sparse)

    def features_of(
        self, stored: Mapping[str, Value], version: str, target: Bundle, allow_sparse: bool = False
    ) -> Mapping[str, Value]:
        """A score's features as the target reads them or, if it cannot, none."""
        if version == target.version:
            return stored
        try:
            return self._converter(version, target).features(stored, allow_sparse)
        except InvalidInput:
            return {}

    def outcome_of(self, outcome: Value, version: str, target: Bundle) -> Value:
        if version == target.version:
            return outcome
        return self._converter(version, target).outcome(outcome)

    def memory_of(self, scope: Scope, version: int, target: Bundle) -> Remembered:
        """The version's samples. If the one that was last read is its ancestor, only the change is read."""
        return self._memories.renewed(scope, partial(self._read_memory, scope, version, target))

    def forget(self, site: str) -> None:
        self._memories.forget(site)
        self.ledgers.forget(site)

    def _read_memory(self, scope: Scope, version: int, target: Bundle, kept: Remembered | None) -> Remembered:
        change = None
        with self.database.reading() as connection:
            revision = memory.samples_revision(connection, scope)
            if kept is not None and (kept.model_version, kept.samples_revision) == (target.version, revision):
                if kept.memory_version == version:
                    return kept
                change = memory.change_between(connection, scope, kept.memory_version, version)
            if kept is None or change is None:
                kept = Remembered.nothing(target, revision)
                change = memory.Change(set(), memory.samples_in(connection, scope, version))
        try:
            added = [self._converted_sample(one, target) for one in change.added]
        except InvalidInput as error:
            raise InvalidInput(
                f'Memory version {version} of the site "{scope.site}" holds rows that version '
                f'{target.version} of "{scope.model}" cannot take: {error.message}'
            ) from None
        return kept.without(change.left).followed_by(added, target.spec, version)

    def waiting_samples(self, scope: Scope, target: Bundle) -> dict[int, Sample]:
        """The samples that wait for their horizon, by id, without any that the target cannot take."""
        with self.database.reading() as connection:
            stored = memory.waiting(connection, scope)
        found = {}
        for one in stored:
            with suppress(InvalidInput):
                found[one.id] = self._converted_sample(one, target).sample
        return found

    def _converted_sample(self, stored: memory.StoredSample, target: Bundle) -> memory.StoredSample:
        if stored.model_version == target.version:
            return stored
        case = self._converted(stored.sample.case, stored.model_version, target, allow_sparse=True)
        outcome = self.outcome_of(stored.sample.outcome, stored.model_version, target)
        return replace(stored, sample=replace(stored.sample, case=case, outcome=outcome))

    def _converted(self, case: Case, version: str, target: Bundle, allow_sparse: bool) -> Case:
        if version == target.version:
            return case
        return replace(case, features=self._converter(version, target).features(case.features, allow_sparse))

    def _read_spec(self, model: str, version: str) -> Spec:
        with self.database.reading() as connection:
            return read_manifest(models.bundle_of(connection, model, version)).spec

    def _load(self, model: str, version: str, _card_revision: int) -> Bundle:
        with self.database.reading() as connection:
            return load_bundle(models.bundle_of(connection, model, version))

    def _converter(self, version: str, target: Bundle) -> VersionConverter:
        key = target.name, version, target.version
        if key not in self._converters:
            self._converters[key] = VersionConverter(self.spec(target.name, version), target.spec)
        return self._converters[key]
