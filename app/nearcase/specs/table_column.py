"""One column of a table as inference and inspection see it. Each view is worked out once, when asked for."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from nearcase.domain.cases.bounds import Bound
from nearcase.domain.cases.missing import matches_code
from nearcase.domain.cases.values import LARGEST_NUMBER, choice_key, flag_of
from nearcase.domain.spec import Kind, MissingCodes
from nearcase.kernels.arrays import Floats
from nearcase.tabular.cells.dates import is_date
from nearcase.tabular.cells.numbers import TableNumbers, is_missing, is_numeric, is_unknown
from nearcase.tabular.files.table import Table

# `#NAME?`, `#DIV/0!` and `#¡VALOR!`. They say nothing of a column's kind, and reading refuses them.
_FAILED_FORMULA = re.compile(r"#[¡¿]?[^\W\d_][\w/]{1,12}[!?]|Err:\d{3}")


@dataclass(frozen=True, eq=False)
class TableColumn:
    table: Table
    position: int
    numbers: TableNumbers
    # Codes that count as gaps.
    missing: MissingCodes = ()

    def without(self, codes: Sequence[float | str]) -> Self:
        """The column with these codes as gaps."""
        return replace(self, missing=tuple(codes)) if codes else self

    @property
    def header(self) -> str:
        return self.table.header[self.position]

    @cached_property
    def cells(self) -> list[str]:
        return self.table.cells(self.position)

    @cached_property
    def counts(self) -> Counter[str]:
        """How many rows hold each cell that is no gap."""
        return Counter({cell: count for cell, count in Counter(self.cells).items() if self._is_filled(cell)})

    def _is_filled(self, cell: str) -> bool:
        # A statistics package's label such as "No answer" is that of a code for a gap.
        is_gap = is_unknown if self.header in self.table.value_labels else is_missing
        return not (is_gap(cell) or _FAILED_FORMULA.fullmatch(cell) or matches_code(cell, self.missing))

    @cached_property
    def keys(self) -> list[str]:
        """Each row's cell in the form in which choices are matched. A gap is empty."""
        keys = {cell: choice_key(cell) for cell in self.counts}
        return [keys.get(cell, "") for cell in self.cells]

    @cached_property
    def key_counts(self) -> Counter[str]:
        return Counter(filter(None, self.keys))

    @cached_property
    def is_yes_or_no(self) -> bool:
        seen = set()
        for cell in self.counts:
            seen.add(flag_of(cell))
            if None in seen:
                return False
        return len(seen) == 2

    @cached_property
    def kind(self) -> Kind:
        # A column of nothing but 0 may be a count, and one of nothing but F a sex.
        is_one_answer = {cell.lower() for cell in self.counts} in ({"yes"}, {"no"}, {"true"}, {"false"})
        if self.is_yes_or_no or is_one_answer:
            return Kind.FLAG
        return Kind.NUMBER if is_numeric(self.counts) else Kind.CATEGORY

    @cached_property
    def holds_dates(self) -> bool:
        return 2 * sum(map(is_date, self.counts)) > len(self.counts)

    @cached_property
    def values(self) -> Floats:
        """Each row's number, and NaN for a gap or any other cell. Shape (rows,)."""
        numbers = {
            cell: value
            for cell, value in self._meanings.items()
            if isinstance(value, float)
            and abs(value) <= LARGEST_NUMBER
            and not matches_code(value, self.missing)
        }
        return np.array([numbers.get(cell, np.nan) for cell in self.cells])

    @property
    def limits(self) -> list[float]:
        """The limit of each cell that is a bound, such as `>60`."""
        bounds = {cell: each for cell, each in self._meanings.items() if isinstance(each, Bound)}
        return [
            each.limit
            for cell, each in bounds.items()
            if abs(each.limit) <= LARGEST_NUMBER
            for _ in range(self.counts[cell])
        ]

    @cached_property
    def _meanings(self) -> Mapping[str, object]:
        return self.numbers.of_column(self.position, "%")

    @property
    def filled_values(self) -> Floats:
        return np.asarray(self.values[~np.isnan(self.values)])


def table_columns(table: Table) -> list[TableColumn]:
    """Every column of the table, in order."""
    positions = range(len(table.header))
    numbers = TableNumbers(table, positions)
    return [TableColumn(table, position, numbers) for position in positions]
