"""The spec that a table is trained under: what its author wrote, if anything, and the rest inferred."""

from collections.abc import Container, Iterator, Sequence

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import fold, listed, misspelt
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Feature, Kind, Outcome, Spec
from nearcase.specs.analytes import proposed_analyte
from nearcase.specs.inference import (
    classes_in,
    filled_cells,
    infer_feature,
    infer_outcome,
    reason_to_leave_out,
)
from nearcase.specs.loading import CategoryKeys, FeatureKeys, OutcomeKeys, spec_of
from nearcase.specs.roles import Headers, Roles, stated_keys
from nearcase.specs.time_column import time_column_keys
from nearcase.tabular.cells.numbers import TableNumbers
from nearcase.tabular.columns import split_unit
from nearcase.tabular.files.table import Table
from nearcase.tasks import TASKS, task_of

_FEW_VALUES = 10


def infer_spec(
    table: Table, outcome: str, event: str | None = None, site: str | None = None
) -> tuple[Spec, tuple[Notice, ...]]:
    return spec_for(table, Roles(outcome, event, site))


def spec_for(table: Table, roles: Roles, spec_source: bytes | None = None) -> tuple[Spec, tuple[Notice, ...]]:
    keys, headers = stated_keys(table, roles, spec_source), Headers(table)
    numbers = TableNumbers(table, range(len(table.header)))
    position = _outcome_position(headers, roles.outcome, keys.outcome)
    others = [roles.site, keys.patient, keys.outcome.time_column]
    aside = {headers.position(name) for name in others if name} | set(map(headers.find, keys.ignore)) - {None}
    notes: tuple[Notice, ...] = ()
    if not keys.features:
        features, notes = _infer_features(table, aside | {position}, numbers)
        keys.features = {feature.name: FeatureKeys() for feature in features}
    is_inferred = not (keys.outcome.task or keys.outcome.classes)
    keys.outcome = _filled_outcome(keys.outcome, table, position, roles.event, numbers)
    keys.features = {
        name: _filled_feature(own, table, found, numbers) if found is not None else own
        for name, own in keys.features.items()
        if (found := headers.find(*own.names(name))) not in aside
    }
    spec = spec_of(keys)
    _check_agreement(spec.outcome, table.header[position], roles.event)
    if is_inferred and not spec.outcome.classes and len(filled_cells(table, position)) <= _FEW_VALUES:
        message = "The outcome is read as a number. If its values are codes, list them as classes in a spec."
        notes += (Notice("numeric_outcome", message),)
    return spec, notes


def _outcome_position(headers: Headers, outcome: str, keys: OutcomeKeys) -> int:
    names = keys.names()
    position = headers.find(outcome, *names) if fold(outcome) in map(fold, names) else None
    return headers.position(outcome) if position is None else position


def _filled_feature(keys: FeatureKeys, table: Table, position: int, numbers: TableNumbers) -> FeatureKeys:
    if keys.analyte or keys.categories:
        return keys
    is_number = any(key is not None for key in (keys.unit, keys.minimum, keys.maximum, keys.example))
    seen = infer_feature(table, position, numbers, keys.kind or (Kind.NUMBER if is_number else None))
    inferred = {"kind": seen.kind, "categories": _listed(seen), "example": seen.example, **_scale(seen)}
    return keys.with_defaults(inferred)


def _filled_outcome(
    keys: OutcomeKeys, table: Table, position: int, event: str | None, numbers: TableNumbers
) -> OutcomeKeys:
    inferred: dict[str, object] = {"column": table.header[position], "event": event}
    if keys.time_column:
        keys = keys.model_copy(update=time_column_keys(table, keys.time_column, keys.time_unit))
        inferred["classes"] = {
            each.name: CategoryKeys() for each in classes_in(filled_cells(table, position))
        }
    elif keys.task and not keys.classes and (kind := TASKS[keys.task].stated_kind):
        seen = infer_feature(table, position, numbers, kind)
        inferred |= {"column": seen.name, "classes": _listed(seen), **_scale(seen)}
    elif not keys.classes:
        outcome = infer_outcome(table, position, keys.event or event, numbers)
        seen = task_of(outcome).column
        inferred |= {"column": seen.name, "task": outcome.task, "classes": _listed(seen), **_scale(seen)}
    return keys.with_defaults(inferred)


def _listed(seen: Feature) -> dict[str, CategoryKeys]:
    return {category.name: CategoryKeys() for category in seen.categories}


def _scale(seen: Feature) -> dict[str, object]:
    return {"unit": seen.unit, "minimum": seen.minimum, "maximum": seen.maximum}


def _check_agreement(outcome: Outcome, header: str, event: str | None) -> None:
    names = set(map(fold, task_of(outcome).column.names))
    if not names & {fold(header), fold(split_unit(header)[0])}:
        complaint = f"is {listed([outcome.column])}, but --outcome is {listed([header])}. Make them agree."
        raise InvalidInput.of(Problem(complaint, "outcome.column"))
    task = task_of(outcome)
    if event is not None and outcome.classes != task.ordered(outcome.classes, event, task.competing):
        raise InvalidInput.of(Problem("the spec and --event name different events.", "outcome.event"))


def _infer_features(
    table: Table, aside: Container[int | None], numbers: TableNumbers
) -> tuple[tuple[Feature, ...], tuple[Notice, ...]]:
    """A feature for each column but those `aside` and those that tell who, when or where."""
    features, notes = [], []
    for position, header in enumerate(table.header):
        if position in aside or fold(header) in (fold(PATIENT_ID), fold(OBSERVED_AT)):
            continue
        if reason := reason_to_leave_out(header, filled_cells(table, position)):
            notes.append(Notice("column_left_out", f"{listed([header])} is left out: {reason}."))
        else:
            features.append(infer_feature(table, position, numbers))
            notes += _slips(features[-1])
    if not features:
        reasons = " ".join(note.message for note in notes[:5])
        raise InvalidInput(f"The table has no column to predict from. {reasons}".strip())
    return tuple(features), (*notes, *_proposals(features))


def _slips(feature: Feature) -> Iterator[Notice]:
    """A notice for categories that differ only by punctuation or swapped letters, unlike `(a)typical`."""
    by_letters: dict[str, str] = {}
    for name in (category.name for category in feature.categories):
        letters = "".join(sorted(filter(str.isalpha, fold(name))))
        twin = by_letters.setdefault(letters, name)
        if twin != name and len(letters) > 2 and misspelt(name, [twin]):
            message = f"{listed([feature.name])} has the categories {listed([twin, name])}. Is one a slip?"
            yield Notice("similar_categories", message)


def _proposals(features: Sequence[Feature]) -> list[Notice]:
    names = [feature.name for feature in features if proposed_analyte(feature)]
    message = (
        f"The catalogue may know {listed(names)}. To get their units, ranges and codes, accept the "
        "proposals in the written spec and train again with --spec. No unit is assumed until then."
    )
    return [Notice("catalogue_match", message)] if names else []
