"""A table of what happened to scored patients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from nearcase.domain.cases.case import Value
from nearcase.domain.cases.times import read_time
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Feature, Kind
from nearcase.tabular.cells import Cells
from nearcase.tabular.columns import match_columns
from nearcase.tabular.faults import Faults
from nearcase.tabular.files.table import Table
from nearcase.tasks import task_of

SCORE_ID = "score_id"
OUTCOME_AT = "outcome_at"


@dataclass(frozen=True, slots=True)
class OutcomeRow:
    row: int
    score_id: str
    outcome: Value
    outcome_at: datetime | None


@dataclass(frozen=True)
class TableOutcomes:
    rows: Sequence[OutcomeRow]
    warnings: tuple[Notice, ...]


def read_outcomes(table: Table, reader: CaseReader) -> TableOutcomes:
    """Any bad row refuses the table. The outcome's column has the model's name for it, or `outcome`."""
    outcome = task_of(reader.spec.outcome).column
    outcome = replace(outcome, aliases=(*outcome.aliases, "outcome"))
    wanted = [Feature(SCORE_ID, Kind.CATEGORY), Feature(OUTCOME_AT, Kind.CATEGORY), outcome]
    columns = match_columns(table, wanted)
    columns.check_present([SCORE_ID, outcome.name])
    cells, found = Cells(table, columns.by_name), columns.by_name
    read_outcome_at = partial(read_time, zone=reader.zone, field=OUTCOME_AT)
    by_column = cells.values(SCORE_ID), cells.values(outcome.name), cells.times(OUTCOME_AT)
    rows, faults = [], Faults()
    for row, id_cell, outcome_cell, time_cell in zip(table.row_numbers, *by_column, strict=True):
        score_id = faults.read(_score_id, id_cell, found[SCORE_ID], row)
        value = faults.read(task_of(reader.spec.outcome).read, outcome_cell, found[outcome.name], row)
        time = None if time_cell is None else faults.read(read_outcome_at, time_cell, found[OUTCOME_AT], row)
        if score_id is not None and value is not None:
            rows.append(OutcomeRow(row, score_id, value, time))
    faults.raise_any()
    return TableOutcomes(rows, columns.warnings)


def _score_id(cell: object) -> str:
    if not isinstance(cell, str):
        raise InvalidInput.of(Problem("missing. Give the id that the score was answered with.", SCORE_ID))
    return cell
