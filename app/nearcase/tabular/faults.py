"""Giving a row's errors their place, and gathering them for a table that is taken whole or not at all."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from nearcase.domain.errors import MAX_LISTED_PROBLEMS, InvalidInput, Problem
from nearcase.domain.matching import shown
from nearcase.tabular.columns import Column

T = TypeVar("T")


def placed(
    error: InvalidInput, row: int, headers: Mapping[str, str], sent: Mapping[str, object]
) -> InvalidInput:
    """The error with its row, and with each column named as the table names it."""
    problems = []
    for problem in error.problems:
        name = problem.field or ""
        cell = sent.get(name)
        message = cell.message if isinstance(cell, InvalidInput) else problem.message
        problems.append(Problem(message, headers.get(name, problem.field), row))
    return InvalidInput.of(*problems)


class Faults:
    def __init__(self) -> None:
        self._listed: list[Problem] = []
        self._count = 0

    def add(self, error: InvalidInput) -> None:
        self._count += len(error.problems)
        self._listed += error.problems[: MAX_LISTED_PROBLEMS - len(self._listed)]

    def read(self, read: Callable[[object], T], cell: object, column: Column, row: int) -> T | None:
        """The cell's value, or None once its fault is noted."""
        try:
            return read(cell)
        except InvalidInput as error:
            name = column.feature.name
            self.add(placed(error, row, {name: shown(column.header)}, {name: cell}))
            return None

    def raise_any(self) -> None:
        if self._count > 1:
            raise InvalidInput(f"{self._listed[0]} (and {self._count - 1:,} more)", self._listed)
        if self._count:
            raise InvalidInput.of(*self._listed)
