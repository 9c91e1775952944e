"""One column as a feature or as the outcome: its kind, unit, categories and range.

Ranges are wide, because the next hospital differs.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from nearcase.domain.cases.values import FLAG_WORDS, LARGEST_NUMBER, choice_key
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import fold, shown
from nearcase.domain.spec import Category, Feature, Kind, Outcome, TaskKind
from nearcase.domain.spec.units import known_unit
from nearcase.tabular.cells.numbers import TableNumbers, is_missing, is_missing_number, is_numeric
from nearcase.tabular.columns import split_unit
from nearcase.tabular.files.table import Table
from nearcase.tabular.files.text import ENCODING_MEND
from nearcase.tasks.two_classes import event_last

# A range this many times the largest value stops a gross slip of unit or decimal point, and no patient.
_HEADROOM = 10
_MOST_CLASSES = 20
_STRAY_SHARE = 0.02


def filled_cells(table: Table, position: int) -> Counter[str]:
    counts = Counter(table.cells(position))
    return Counter({cell: count for cell, count in counts.items() if not is_missing(cell)})


def infer_feature(table: Table, position: int, numbers: TableNumbers, kind: Kind | None = None) -> Feature:
    header, counts = table.header[position], filled_cells(table, position)
    kind = kind or _kind_of(counts)
    if kind is not Kind.NUMBER:
        return Feature(header, kind, categories=_categories_in(counts) if kind is Kind.CATEGORY else ())
    name, unit = _name_and_unit(header, table.header)
    in_percent = any(cell.endswith("%") for cell in counts)
    if unit is None and in_percent and all(cell.endswith("%") or is_missing_number(cell) for cell in counts):
        unit = "%"
    meanings = numbers.of_column(position, unit)
    values = [value for cell in counts.elements() if isinstance(value := meanings[cell], float)]
    return _with_range(Feature(name, Kind.NUMBER, unit=unit), values)


def _kind_of(counts: Counter[str]) -> Kind:
    keys = set(map(choice_key, counts))
    # A column of nothing but 0 may be a count, and one of nothing but F a sex.
    if {FLAG_WORDS.get(key) for key in keys} == {0.0, 1.0} or keys in ({"yes"}, {"no"}, {"true"}, {"false"}):
        return Kind.FLAG
    return Kind.NUMBER if is_numeric(counts) else Kind.CATEGORY


def _categories_in(counts: Counter[str]) -> tuple[Category, ...]:
    """The categories, sorted. `Male` and `male` are one, under the commoner spelling."""
    spellings: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        spellings.setdefault(choice_key(cell), cell)
    return tuple(Category(spellings[key]) for key in sorted(spellings) if key)


def _name_and_unit(header: str, headers: Sequence[str]) -> tuple[str, str | None]:
    """The feature's name, and its unit if it plainly has one: `tobacco_kg` and `glucose (fasting)` do not."""
    name, unit = split_unit(header)
    if unit is None:
        return header, None
    signs = (bool(known_unit(unit)), "/" in unit, header.endswith(tuple(")]）］】")))
    if sum(signs) < 2:
        return header, None
    if not known_unit(unit) and name.isascii() and not all(c.isascii() or c in "µμ²³⁹°×·" for c in unit):
        raise InvalidInput.of(Problem(f'the unit "{shown(unit)}" is unknown. {ENCODING_MEND}', shown(header)))
    # `Neutrophils (%)` and `Neutrophils (10^9/L)` need their units to tell them apart.
    is_shared = sum(fold(split_unit(other)[0]) == fold(name) for other in headers) > 1
    return header if is_shared else name, known_unit(unit) or unit


def _with_range(feature: Feature, values: Sequence[float]) -> Feature:
    values = [value for value in values if abs(value) <= LARGEST_NUMBER] or [0.0]
    reach = min(_rounded_up(_HEADROOM * (max(map(abs, values)) or 10)), LARGEST_NUMBER)
    # A count cannot be negative, but a measurement that reaches zero, such as an ST depression, can.
    is_positive = min(values) > 0 or (min(values) == 0 and all(value.is_integer() for value in values))
    example = float(f"{median(values):.2g}")
    return replace(feature, minimum=0.0 if is_positive else -reach, maximum=reach, example=example)


def _rounded_up(number: float) -> float:
    """The number rounded up to one digit, so that the range gives away no patient's value."""
    digit, exponent = f"{number:.12e}".split("e")
    return float(f"{math.ceil(float(digit))}e{exponent}")


def infer_outcome(table: Table, position: int, event: str | None, numbers: TableNumbers) -> Outcome:
    header, counts = table.header[position], filled_cells(table, position)
    kind, classes = _kind_of(counts), _categories_in(counts)
    if len(classes) < 2:
        complaint = "has fewer than two different outcomes, so there is nothing to learn."
        raise InvalidInput.of(Problem(complaint, shown(header)))
    if kind is Kind.FLAG:
        classes = (Category("0"), Category("1"))
    if len(classes) == 2:
        return Outcome(header, TaskKind.TWO_CLASSES, classes=event_last(classes, event, "--event"))
    _check_no_strays(table, position, counts)
    if event is not None:
        complaint = f"--event needs two different outcomes, and there are {len(classes):,}."
        raise InvalidInput.of(Problem(complaint, shown(header)))
    if kind is Kind.NUMBER:
        number = infer_feature(table, position, numbers)
        return Outcome(
            number.name, TaskKind.NUMBER, unit=number.unit, minimum=number.minimum, maximum=number.maximum
        )
    if len(classes) > _MOST_CLASSES:
        complaint = f"has {len(classes):,} different outcomes, and a model takes {_MOST_CLASSES} at most."
        raise InvalidInput.of(Problem(complaint, shown(header)))
    return Outcome(header, TaskKind.SEVERAL_CLASSES, classes=classes)


def _check_no_strays(table: Table, position: int, counts: Counter[str]) -> None:
    """Raises for a few cells outside two usual outcomes: one 9 among 0s and 1s must not make a number."""
    usual = dict(Counter(map(choice_key, counts.elements())).most_common(2))
    if counts.total() - sum(usual.values()) > max(1, _STRAY_SHARE * counts.total()):
        return
    complaint = (
        "not one of the two outcomes that nearly every row has. Mend it or leave it empty; "
        "if it is meant, state the task in a spec."
    )
    raise InvalidInput.of(
        *(
            Problem(complaint, shown(table.header[position]), row)
            for row, cell in zip(table.row_numbers, table.cells(position), strict=True)
            if not is_missing(cell) and choice_key(cell) not in usual
        )
    )
