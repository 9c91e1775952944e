"""A long table: a row for each result, as a warehouse gives them."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from itertools import compress
from typing import NamedTuple

from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.limits import Limits
from nearcase.domain.matching import shown
from nearcase.domain.results.entries import ResultRow, RowReader, concept_of
from nearcase.domain.results.reports import Sent
from nearcase.domain.results.result import BIRTH_DATE, DIED, LONGEST_TEXT, Concept
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Feature, Kind
from nearcase.tabular.cells import Cells
from nearcase.tabular.cells.dates import is_date, read_dates
from nearcase.tabular.cells.numbers import TableNumbers, is_missing, is_unknown, readings
from nearcase.tabular.columns import match_columns
from nearcase.tabular.files.table import Table

_VALUE, _NAME, _CODE = "value", "name", "code"
_COLUMNS = (
    Feature(
        PATIENT_ID,
        Kind.CATEGORY,
        aliases=("patient", "patient identifier", "mrn", "subject_id"),
        required=True,
    ),
    Feature(
        OBSERVED_AT,
        Kind.CATEGORY,
        aliases=("date", "time", "datetime", "collected_at", "charttime"),
        required=True,
    ),
    Feature(_VALUE, Kind.CATEGORY, aliases=("result", "result_value"), required=True),
    Feature("unit", Kind.CATEGORY, aliases=("units", "uom", "valueuom", "result_unit")),
    Feature("id", Kind.CATEGORY, aliases=("result_id",)),
    Feature("status", Kind.CATEGORY, aliases=("result_status",)),
    Feature(_CODE, Kind.CATEGORY, aliases=("loinc", "loinc_code", "test_code")),
    Feature(_NAME, Kind.CATEGORY, aliases=("test", "test_name", "analyte", "feature", "variable")),
)
# A result has a handful of fields, and a patient's row many more.
_MOST_OTHER_COLUMNS = 6


class LongTable(NamedTuple):
    results: list[Sent]
    # Those of the rows that give no result.
    problems: list[Problem]
    warnings: tuple[Notice, ...]


def check_is_not_long(table: Table) -> None:
    """Raises InvalidInput if the table has a row for each result, and not for each patient or visit."""
    found = match_columns(table, _COLUMNS).by_name
    test, patient = found.get(_CODE) or found.get(_NAME), found.get(PATIENT_ID)
    if test and patient and _VALUE in found and len(table.header) - len(found) <= _MOST_OTHER_COLUMNS:
        patients = table.cells(patient.position)
        if len(set(zip(patients, table.cells(test.position), strict=True))) > len(set(patients)):
            raise InvalidInput(
                "This table has a row for each result, where one for each patient or visit belongs. Post it "
                "to /v1/results, or give it to `train` or `validate` as --results, beside the outcomes."
            )


def read_long_table(table: Table, zone: tzinfo, limits: Limits) -> LongTable:
    """Its results. Raises InvalidInput only where the whole table is wrong, as in its header."""
    matched = match_columns(table, _COLUMNS)
    columns = matched.by_name
    if not (_VALUE in columns and (_NAME in columns or _CODE in columns)):
        raise InvalidInput(
            "A table of results has a row for each, with the columns patient_id, observed_at, code or name, "
            "value and unit. Send a table with a column for each feature to a model's scores/batch."
        )
    if problems := matched.requiring([one for one in _COLUMNS if one.required]).problems:
        raise InvalidInput.of(*problems)
    cells = Cells(table, columns)
    times = cells.times(OBSERVED_AT)
    if not any(isinstance(one, datetime) for one in times) and (unread := next(filter(None, times), None)):
        raise InvalidInput.of(Problem(str(unread), shown(columns[OBSERVED_AT].header)))
    unit, status, code, name = (
        ["" if is_missing(cell) else cell for cell in table.cells(columns[one].position)]
        if one in columns
        else [""] * len(times)
        for one in ("unit", "status", _CODE, _NAME)
    )
    values = _values(table, columns[_VALUE].position, [concept_of("", one[:LONGEST_TEXT]) for one in name])
    rows = map(
        ResultRow,
        cells.identifiers(PATIENT_ID),
        times,
        values,
        unit,
        cells.identifiers("id"),
        status,
        code,
        name,
    )
    results, faults = RowReader(zone, limits).read_all(zip(table.row_numbers, rows, strict=True))
    return LongTable(results, faults, matched.warnings)


def _values(table: Table, position: int, concepts: Sequence[Concept]) -> list[object]:
    """Numbers are settled by the whole column, and so are the dates of births and deaths."""
    cells = table.cells(position)
    meanings: dict[str, object] = {}
    for cell, number in TableNumbers(table, [position]).of_column(position).items():
        # Words may be a category's name, and so may "none" or a dash.
        is_words = not readings(cell) and (isinstance(number, InvalidInput) or cell.lower() == "none")
        meanings[cell] = None if is_unknown(cell) else cell if is_words else number
    dated = [concept in (BIRTH_DATE, DIED) for concept in concepts]
    dates = read_dates(cell for cell in set(compress(cells, dated)) if is_date(cell))
    return [
        dates[cell] if is_dated and cell in dates else meanings[cell]
        for cell, is_dated in zip(cells, dated, strict=True)
    ]
