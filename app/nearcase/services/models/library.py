"""Registered bundles, and stored data as a later version of its model reads it."""

from dataclasses import replace
from functools import lru_cache

from nearcase.bundle.archive import load_bundle
from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.case import Case, Sample, Value
from nearcase.domain.errors import InvalidInput
from nearcase.domain.scores.score import Score
from nearcase.services.models.version_conversion import VersionConverter
from nearcase.store.engine.database import Database
from nearcase.store.queries import memory, models
from nearcase.store.scope import Scope


class Library:
    """A cache of bundles, which never change. Every method may wait for the database."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.bundle = lru_cache(maxsize=16)(self._load)
        self._converters: dict[tuple[str, str, str], VersionConverter] = {}

    def case_of(self, score: Score, target: Bundle) -> Case:
        """A score's inputs in the target's names and units. Raises InvalidInput if it cannot score them."""
        return self._converted(score.case, score.model.version, target)

    def outcome_of(self, outcome: Value, version: str, target: Bundle) -> Value:
        if version == target.version:
            return outcome
        return self._converter(version, target).outcome(outcome)

    def memory_of(self, scope: Scope, version: int, target: Bundle) -> list[memory.StoredSample]:
        with self.database.reading() as connection:
            stored = memory.samples_in(connection, scope, version)
        try:
            return [self._converted_sample(one, target) for one in stored]
        except InvalidInput as error:
            raise InvalidInput(
                f'Memory version {version} of the site "{scope.site}" holds rows that version '
                f'{target.version} of "{scope.model}" cannot take: {error.message}'
            ) from None

    def _converted_sample(self, stored: memory.StoredSample, target: Bundle) -> memory.StoredSample:
        if stored.model_version == target.version:
            return stored
        case = self._converted(stored.sample.case, stored.model_version, target)
        outcome = self.outcome_of(stored.sample.outcome, stored.model_version, target)
        return replace(stored, sample=Sample(case, outcome))

    def _converted(self, case: Case, version: str, target: Bundle) -> Case:
        if version == target.version:
            return case
        return replace(case, features=self._converter(version, target).features(case.features))

    def _load(self, model: str, version: str) -> Bundle:
        with self.database.reading() as connection:
            return load_bundle(models.bundle_of(connection, model, version))

    def _converter(self, version: str, target: Bundle) -> VersionConverter:
        key = target.name, version, target.version
        if key not in self._converters:
            self._converters[key] = VersionConverter(self.bundle(target.name, version).spec, target.spec)
        return self._converters[key]
