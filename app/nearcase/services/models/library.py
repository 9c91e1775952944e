"""Registered bundles, and stored data as a later version of its model reads it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from nearcase.bundle.archive import load_bundle
from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.case import Case, Sample, Value
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import fold
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Feature, Spec
from nearcase.store.engine.database import Database
from nearcase.store.queries import memory, models
from nearcase.store.tables import Scope
from nearcase.tasks import task_of


class VersionConverter:
    """Converts from one version's names and units to another's. What cannot be raises InvalidInput."""

    def __init__(self, source: Spec, target: Spec) -> None:
        self._source, self._target = source, target
        self._reader = CaseReader(target)
        self._outcome_names = set(map(fold, task_of(target.outcome).column.names))
        # An alias in the target follows a feature that was renamed.
        successors = {fold(name): feature for feature in target.features for name in feature.names}
        successors |= {fold(feature.name): feature for feature in target.features}
        self._pairs = {
            old.name: (old, new) for old in source.features if (new := successors.get(fold(old.name)))
        }

    def features(self, stored: Mapping[str, Value], allow_sparse: bool = False) -> dict[str, Value]:
        """The features in the target's names and units, without those that it does not know."""
        pairs = [(*self._pairs[name], value) for name, value in stored.items() if name in self._pairs]
        sent = {new.name: _as_sent(value, old, new) for old, new, value in pairs}
        # A version that knows none of the earlier one's features is another model.
        return dict(self._reader.case(sent, allow_sparse=allow_sparse and bool(self._pairs)).features)

    def outcome(self, stored: Value) -> Value:
        old, new = self._source.outcome, self._target.outcome
        # Follow-up says what happened and when, which holds for any horizon.
        is_another_horizon = (
            old.horizon and new.horizon and old.horizon != new.horizon and not new.time_column
        )
        if old.task is not new.task or is_another_horizon:
            raise InvalidInput.of(Problem("the two versions predict different things.", new.column))
        if fold(old.column) not in self._outcome_names:
            complaint = f'was "{old.column}" in the earlier version. If it is the same, make that an alias.'
            raise InvalidInput.of(Problem(complaint, new.column))
        # As written, since the versions may disagree on which class is the event.
        before, after = task_of(old), task_of(new)
        return after.read(_as_sent(before.written(stored), before.column, after.column))


def _as_sent(value: Value, old: Feature, new: Feature) -> object:
    if old.analyte and new.analyte and old.analyte != new.analyte:
        complaint = f"was {old.analyte} in the earlier version, and is {new.analyte} in this one."
        raise InvalidInput.of(Problem(complaint, new.name))
    return value if old.unit is None else {"value": value, "unit": old.unit}


class Library:
    """A cache of bundles, which never change. Every method may wait for the database."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.bundle = lru_cache(maxsize=16)(self._load)
        self._converters: dict[tuple[str, str, str], VersionConverter] = {}

    def case_of(self, score: Score, target: Bundle, allow_sparse: bool = False) -> Case:
        """A score's inputs in the target's names and units. Raises InvalidInput if it cannot score them."""
        return self._converted(score.case, score.model.version, target, allow_sparse)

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

    def _load(self, model: str, version: str) -> Bundle:
        with self.database.reading() as connection:
            return load_bundle(models.bundle_of(connection, model, version))

    def _converter(self, version: str, target: Bundle) -> VersionConverter:
        key = target.name, version, target.version
        if key not in self._converters:
            self._converters[key] = VersionConverter(self.bundle(target.name, version).spec, target.spec)
        return self._converters[key]
