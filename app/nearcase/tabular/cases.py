"""A table's rows as cases, samples and outcomes."""

from dataclasses import replace
from itertools import compress

from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import listed, shown
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Feature, Kind, Spec
from nearcase.tabular.cells import Cells
from nearcase.tabular.columns import MatchedColumns, match_columns
from nearcase.tabular.files.table import Table
from nearcase.tabular.files.text import ENCODING_MEND
from nearcase.tabular.rows import (
    OUTCOME_AT,
    SCORE_ID,
    SentRow,
    SentRows,
    TableCases,
    TableOutcomes,
    TableSamples,
)
from nearcase.tasks import task_of

_WHOSE_AND_WHEN = (Feature(PATIENT_ID, Kind.CATEGORY), Feature(OBSERVED_AT, Kind.CATEGORY))


def read_cases(table: Table, reader: CaseReader) -> TableCases:
    """A case or an error for each row. Raises only for a fault of the whole table, such as a header's."""
    columns = match_columns(table, [*reader.spec.features, *_WHOSE_AND_WHEN])
    _check_some_feature(columns, reader.spec, table)
    return _sent_rows(table, columns, reader).cases()


def read_samples(
    table: Table, reader: CaseReader, *, training: bool = False, site: str | None = None
) -> TableSamples:
    """A sample for each row, or raises. Training keeps sparse rows, and drops those without an outcome."""
    spec = reader.spec
    wanted = [*spec.features, task_of(spec.outcome).column, *_WHOSE_AND_WHEN]
    columns = match_columns(table, wanted, unread=[site] if site else [])
    _check_some_feature(columns, spec, table)
    columns.check_present([spec.outcome.column, *(spec.by_name if training else ())])
    sent = _sent_rows(table, columns, reader)
    kept = [not training or row.outcome is not None for row in sent.rows]
    warnings = sent.warnings
    if left_out := kept.count(False):
        warnings += (Notice("no_outcome", f"Rows left out because they have no outcome: {left_out:,}."),)
    read = replace(sent, rows=list(compress(sent.rows, kept)), warnings=warnings).samples(training)
    return replace(read, sites=list(compress(table.column(site), kept))) if site else read


def read_outcomes(table: Table, reader: CaseReader) -> TableOutcomes:
    """An outcome for each row, or raises. Its column has the model's name for it, or `outcome`."""
    outcome = task_of(reader.spec.outcome).column
    outcome = replace(outcome, aliases=(*outcome.aliases, "outcome"))
    wanted = [Feature(SCORE_ID, Kind.CATEGORY), Feature(OUTCOME_AT, Kind.CATEGORY), outcome]
    columns = match_columns(table, wanted)
    columns.check_present([SCORE_ID, outcome.name])
    return _sent_rows(table, columns, reader).outcomes()


def _check_some_feature(columns: MatchedColumns, spec: Spec, table: Table) -> None:
    # The table's own headers are not shown: in a file without any, they are a patient's values.
    if not columns.by_name.keys() & spec.by_name.keys():
        mends = ["Check the header row.", *(notice.message for notice in table.warnings), ENCODING_MEND]
        raise InvalidInput(
            f"No column of the table is a feature of this model, which takes {listed(spec.by_name)}. "
            + " ".join(mends)
        )


def _sent_rows(table: Table, columns: MatchedColumns, reader: CaseReader) -> SentRows:
    cells = Cells(table, columns.by_name)
    features = {name: cells.values(name) for name in reader.spec.by_name if name in columns.by_name}
    patient_ids, observed_at = cells.identifiers(PATIENT_ID), cells.times(OBSERVED_AT)
    outcomes, score_ids = cells.values(reader.spec.outcome.column), cells.values(SCORE_ID)
    outcome_at = cells.times(OUTCOME_AT)
    rows = [
        SentRow(
            number,
            {name: values[at] for name, values in features.items()},
            *(patient_ids[at], observed_at[at], outcomes[at], score_ids[at], outcome_at[at]),
        )
        for at, number in enumerate(table.row_numbers)
    ]
    headers = {name: shown(column.header) for name, column in columns.by_name.items()}
    return SentRows(rows, reader, headers, columns.warnings)
