"""A spec from a table alone, with notes on what a person should look at."""

from collections.abc import Iterator, Sequence

from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import fold, listed, misspelt
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Feature, Spec
from nearcase.specs.analytes import proposed_analyte
from nearcase.specs.inference.feature import filled_cells, infer_feature
from nearcase.specs.inference.outcome import infer_outcome
from nearcase.specs.inference.screening import reason_to_leave_out
from nearcase.specs.rules import check_spec
from nearcase.tabular.cells.numbers import TableNumbers
from nearcase.tabular.files.table import Table
from nearcase.tabular.files.text import ENCODING_MEND

_FEW_VALUES = 10


def infer_spec(
    table: Table, outcome: str, event: str | None = None, site: str | None = None
) -> tuple[Spec, tuple[Notice, ...]]:
    position = table.position(outcome)
    numbers = TableNumbers(table, range(len(table.header)))
    features, notes = infer_features(table, [position, *([table.position(site)] if site else [])], numbers)
    spec = Spec(features, infer_outcome(table, position, event, numbers))
    check_spec(spec)
    if not spec.outcome.classes and len(filled_cells(table, position)) <= _FEW_VALUES:
        message = "The outcome is read as a number. If its values are codes, list them as classes in a spec."
        notes += (Notice("numeric_outcome", message),)
    return spec, notes


def infer_features(
    table: Table, aside: Sequence[int], numbers: TableNumbers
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
    words = [name for each in features for name in (each.name, *(one.name for one in each.categories))]
    if table.encoding_is_guessed and (guessed := [word for word in words if not word.isascii()]):
        notes.append(Notice("guessed_encoding", f"Check the spelling of {listed(guessed)}. {ENCODING_MEND}"))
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
