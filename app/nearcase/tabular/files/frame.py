"""A pandas data frame as the table that a file with the same cells would give."""

from typing import Any

from nearcase.domain.errors import InvalidInput, TooLarge
from nearcase.domain.limits import Limits
from nearcase.domain.matching import fold
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID
from nearcase.tabular.files.header import column_names
from nearcase.tabular.files.row_limit import check_rows
from nearcase.tabular.files.table import Table, without_unnamed_columns


def read_frame(frame: Any, limits: Limits) -> Table:
    """Every row, numbered as under a header in a spreadsheet. An index of patients or times is a column."""
    if frame.empty or frame.columns.nlevels > 1 or not any(fold(str(name)) for name in frame.columns):
        raise InvalidInput("The data frame needs at least one row, and one level of column names.")
    check_rows(len(frame), limits)
    if len(frame.columns) > limits.table_columns:
        raise TooLarge(f"The data frame is over the limit of {limits.table_columns:,} columns.")
    absent = {fold(PATIENT_ID), fold(OBSERVED_AT)} - {fold(str(name)) for name in frame.columns}
    levels = [
        (name, frame.index.get_level_values(name)) for name in frame.index.names if fold(str(name)) in absent
    ]
    names, columns = zip(*levels, *frame.items(), strict=True)
    header = column_names([str(name).strip() for name in names], row=1)
    rows = list(zip(*map(_cells, columns[: len(header)]), strict=True))
    return without_unnamed_columns(Table(header, rows, range(2, len(rows) + 2), separator=None))


def _cells(column: Any) -> list[str]:
    # One gap makes pandas hold a column of whole numbers, such as codes or identifiers, as 1.0 and 2.0.
    return [
        "" if is_gap else value.strip() if isinstance(value, str) else str(value).removesuffix(".0")
        for value, is_gap in zip(_values(column), column.isna(), strict=True)
    ]


def _values(column: Any) -> Any:
    """The values in their own types: as a Python float, a float32 of 5.1 is 5.099999904632568."""
    if column.dtype == "category":
        categories = list(column.array.categories.array)
        return [categories[code] if code >= 0 else None for code in column.array.codes]
    return column.array
