"""Stored features and outcomes, read for another version of their model."""

from collections.abc import Mapping

from nearcase.domain.cases.case import Value
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import fold
from nearcase.domain.reading import CaseReader
from nearcase.domain.spec import Feature, Spec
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

    def features(self, stored: Mapping[str, Value]) -> dict[str, Value]:
        """The features in the target's names and units, without those that it does not know."""
        pairs = [(*self._pairs[name], value) for name, value in stored.items() if name in self._pairs]
        sent = {new.name: _as_sent(value, old, new) for old, new, value in pairs}
        return dict(self._reader.case(sent).features)

    def outcome(self, stored: Value) -> Value:
        old, new = self._source.outcome, self._target.outcome
        if old.task is not new.task or (old.horizon and new.horizon and old.horizon != new.horizon):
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
