"""The task that an outcome's column sets: two classes, named classes or a number."""

from collections import Counter

from nearcase.domain.cases.values import choice_key
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import shown
from nearcase.domain.spec import Category, Kind, Outcome, TaskKind
from nearcase.specs.inference.feature import categories_in, filled_cells, infer_feature, kind_of
from nearcase.tabular.cells.numbers import TableNumbers, is_missing
from nearcase.tabular.files.table import Table
from nearcase.tasks.two_classes import event_last

_MOST_CLASSES = 20
_STRAY_SHARE = 0.02


def infer_outcome(table: Table, position: int, event: str | None, numbers: TableNumbers) -> Outcome:
    header, counts = table.header[position], filled_cells(table, position)
    kind, classes = kind_of(counts), categories_in(counts)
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
