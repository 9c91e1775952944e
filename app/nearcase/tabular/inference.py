"""A spec from a table alone. It is generous, because the next hospital differs."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median

from nearcase.domain.analytes import proposed_analyte
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.events import event_last
from nearcase.domain.matching import fold, listed, shown
from nearcase.domain.prediction import Notice
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Category, Feature, Kind, Outcome, Spec, Task
from nearcase.domain.spec_rules import check_spec
from nearcase.domain.unit_names import known_unit
from nearcase.domain.values import FLAG_WORDS, LARGEST_NUMBER, choice_key
from nearcase.tabular.columns import ENCODING_MEND, split_unit
from nearcase.tabular.numbers import TableNumbers, is_missing, is_missing_number, readings
from nearcase.tabular.screening import reason_to_leave_out
from nearcase.tabular.table import Table

# A range this many times the largest value stops a slipped unit or decimal point, and no real patient.
_HEADROOM = 10
_MOST_CLASSES = 20


def infer_spec(
    table: Table, outcome: str, event: str | None = None, site: str | None = None
) -> tuple[Spec, tuple[Notice, ...]]:
    outcome_position = table.position(outcome)
    aside = {outcome_position, *([table.position(site)] if site else [])}
    numbers = TableNumbers(table, range(len(table.header)))
    features, notes = [], []
    for position, header in enumerate(table.header):
        if position in aside or fold(header) in (fold(PATIENT_ID), fold(OBSERVED_AT)):
            continue
        cells = [cell for cell in table.cells(position) if not is_missing(cell)]
        if reason := reason_to_leave_out(header, cells):
            notes.append(Notice("column_left_out", f'"{shown(header)}" is left out: {reason}.'))
        else:
            features.append(_feature(table, position, cells, numbers))
    if not features:
        reasons = " ".join(note.message for note in notes[:5])
        raise InvalidInput(f"The table has no column to predict from. {reasons}".strip())
    spec = Spec(tuple(features), _outcome(table, outcome_position, event, numbers))
    check_spec(spec)
    return spec, (*notes, *_proposals(features))


def _feature(table: Table, position: int, cells: Sequence[str], numbers: TableNumbers) -> Feature:
    header, counts = table.header[position], Counter(cells)
    if {FLAG_WORDS.get(choice_key(cell)) for cell in counts} == {0.0, 1.0}:
        return Feature(header, Kind.FLAG)
    if not _is_numeric(counts):
        return Feature(header, Kind.CATEGORY, categories=_categories(counts))
    name, unit = _name_and_unit(header, table.header)
    if unit is None and all(cell.endswith("%") or is_missing_number(cell) for cell in counts):
        unit = "%"
    meanings = numbers.of_column(position, unit)
    values = [value for cell in cells if isinstance(value := meanings[cell], float)]
    return _with_range(Feature(name, Kind.NUMBER, unit=unit), values)


def _is_numeric(counts: Counter[str]) -> bool:
    """A few bad cells leave a column numeric, so that they are refused and not taken for categories."""
    filled = [cell for cell in counts if not is_missing_number(cell)]
    numeric = [cell for cell in filled if readings(cell.removesuffix("%").rstrip())]
    bounds = [cell for cell in filled if cell not in numeric[:1] and readings(cell.lstrip("<>≤≥= "))]
    numeric_rows = sum(counts[cell] for cell in {*numeric, *bounds})
    return bool(numeric) and numeric_rows >= sum(counts[cell] for cell in filled) / 2


def _name_and_unit(header: str, headers: Sequence[str]) -> tuple[str, str | None]:
    name, unit = split_unit(header)
    if unit is None or not header.endswith(tuple(")]）］】")):
        return header, None
    if known_unit(unit) is None and "/" not in unit:
        return header, None
    if known_unit(unit) is None and name.isascii() and not unit.replace("µ", "").replace("²", "").isascii():
        raise InvalidInput.of(Problem(f'the unit "{shown(unit)}" is unknown. {ENCODING_MEND}', shown(header)))
    # `Neutrophils (%)` and `Neutrophils (10^9/L)` need their units to tell them apart.
    shared = sum(fold(split_unit(other)[0]) == fold(name) for other in headers) > 1
    return header if shared else name, known_unit(unit) or unit


def _with_range(feature: Feature, values: Sequence[float]) -> Feature:
    values = [value for value in values if abs(value) <= LARGEST_NUMBER] or [0.0]
    reach = min(_rounded_up(_HEADROOM * (max(map(abs, values)) or 10)), LARGEST_NUMBER)
    # A count cannot be negative, but a measurement that reaches zero, such as an ST depression, can.
    is_positive = min(values) > 0 or (min(values) == 0 and all(value.is_integer() for value in values))
    example = float(f"{median(values):.2g}")
    return replace(feature, minimum=0.0 if is_positive else -reach, maximum=reach, example=example)


def _rounded_up(number: float) -> float:
    """To one significant digit, so that the range gives away no patient's value."""
    digit, exponent = f"{number:.12e}".split("e")
    return float(f"{math.ceil(float(digit))}e{exponent}")


def _categories(counts: Counter[str]) -> tuple[Category, ...]:
    """`Male` and `male` are one category, under the commoner spelling."""
    spellings: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        spellings.setdefault(choice_key(cell), cell)
    return tuple(Category(spellings[key]) for key in sorted(spellings))


def _outcome(table: Table, position: int, event: str | None, numbers: TableNumbers) -> Outcome:
    header = table.header[position]
    cells = [cell for cell in table.cells(position) if not is_missing(cell)]
    counts = Counter(cells)
    classes = _categories(counts)
    if {FLAG_WORDS.get(choice_key(cell)) for cell in counts} == {0.0, 1.0}:
        classes = (Category("0"), Category("1"))
    if len(classes) < 2:
        complaint = "has fewer than two different outcomes, so there is nothing to learn."
        raise InvalidInput.of(Problem(complaint, shown(header)))
    if len(classes) == 2:
        return Outcome(header, Task.TWO_CLASSES, classes=event_last(classes, event, "--event"))
    if event is not None:
        complaint = f"--event needs two different outcomes, and there are {len(classes):,}."
        raise InvalidInput.of(Problem(complaint, shown(header)))
    if _is_numeric(counts):
        number = _feature(table, position, cells, numbers)
        return Outcome(
            number.name, Task.NUMBER, unit=number.unit, minimum=number.minimum, maximum=number.maximum
        )
    if len(classes) > _MOST_CLASSES:
        complaint = f"has {len(classes):,} different outcomes, and a model takes {_MOST_CLASSES} at most."
        raise InvalidInput.of(Problem(complaint, shown(header)))
    return Outcome(header, Task.SEVERAL_CLASSES, classes=classes)


def _proposals(features: Iterable[Feature]) -> list[Notice]:
    names = [feature.name for feature in features if proposed_analyte(feature)]
    message = (
        f"The catalogue may know {listed(names)}. To get their units, ranges and codes, accept the "
        "proposals in the written spec and train again with --spec. No unit is assumed until then."
    )
    return [Notice("catalogue_match", message)] if names else []
