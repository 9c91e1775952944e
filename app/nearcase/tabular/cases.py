"""A table's rows as cases and samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from nearcase.domain.cases.case import Case, Sample
from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import listed, shown
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Feature, Kind, Spec
from nearcase.tabular.cells import Cells
from nearcase.tabular.columns import Column, Columns, match_columns
from nearcase.tabular.faults import Faults, placed
from nearcase.tabular.files.table import Table
from nearcase.tabular.files.text import ENCODING_MEND
from nearcase.tasks import task_of

_WHOSE_AND_WHEN = (Feature(PATIENT_ID, Kind.CATEGORY), Feature(OBSERVED_AT, Kind.CATEGORY))


@dataclass(frozen=True)
class TableCases:
    # A row that cannot be scored keeps its place, as its error.
    rows: Sequence[Case | InvalidInput]
    # None if the table has no such column. A refused row's identifier is here too.
    patient_ids: Sequence[str | None] | None
    row_numbers: Sequence[int]
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class TableSamples:
    samples: Sequence[Sample]
    row_numbers: Sequence[int]
    warnings: tuple[Notice, ...]
    # Each sample's site, if a site column was named.
    sites: Sequence[str] | None = None


def read_cases(table: Table, reader: CaseReader) -> TableCases:
    """Raises only for a fault of the whole table, such as a misspelt header."""
    columns = match_columns(table, [*reader.spec.features, *_WHOSE_AND_WHEN])
    _check_some_feature(columns, reader.spec, table)
    cells = Cells(table, columns.by_name)
    patient_ids = None
    if PATIENT_ID in columns.by_name:
        patient_ids = [cell if isinstance(cell, str) else None for cell in cells.identifiers(PATIENT_ID)]
    rows = list(_cases(table, cells, columns.by_name, reader, allow_sparse=False))
    return TableCases(rows, patient_ids, table.row_numbers, columns.warnings)


def read_samples(
    table: Table, reader: CaseReader, *, training: bool = False, site: str | None = None
) -> TableSamples:
    """Any bad row refuses the table. Training keeps sparse rows, and leaves out those without an outcome."""
    spec, outcome = reader.spec, reader.spec.outcome.column
    wanted = [*spec.features, task_of(spec.outcome).column, *_WHOSE_AND_WHEN]
    columns = match_columns(table, wanted, unread=[site] if site else [])
    _check_some_feature(columns, spec, table)
    columns.check_present([outcome, *(spec.by_name if training else ())])
    cells = Cells(table, columns.by_name)
    cases = _cases(table, cells, columns.by_name, reader, allow_sparse=training)
    samples, kept, faults = [], [], Faults()
    for index, (case, raw) in enumerate(zip(cases, cells.values(outcome), strict=True)):
        if training and raw is None:
            continue
        if isinstance(case, InvalidInput):
            faults.add(case)
        value = faults.read(
            task_of(reader.spec.outcome).read, raw, columns.by_name[outcome], table.row_numbers[index]
        )
        if isinstance(case, Case) and value is not None:
            samples.append(Sample(case, value))
            kept.append(index)
    faults.raise_any()
    warnings = columns.warnings
    if left_out := len(table.rows) - len(kept):
        warnings += (Notice("no_outcome", f"Rows left out because they have no outcome: {left_out:,}."),)
    sites = table.column(site) if site else None
    row_numbers = [table.row_numbers[index] for index in kept]
    return TableSamples(samples, row_numbers, warnings, sites and [sites[index] for index in kept])


def _check_some_feature(columns: Columns, spec: Spec, table: Table) -> None:
    # The table's own headers are not shown: in a file without any, they are a patient's values.
    if not columns.by_name.keys() & spec.by_name.keys():
        mends = ["Check the header row.", *(notice.message for notice in table.warnings), ENCODING_MEND]
        raise InvalidInput(
            f"No column of the table is a feature of this model, which takes {listed(spec.by_name)}. "
            + " ".join(mends)
        )


def _cases(
    table: Table, cells: Cells, columns: Mapping[str, Column], reader: CaseReader, allow_sparse: bool
) -> Iterator[Case | InvalidInput]:
    names = [name for name in reader.spec.by_name if name in columns]
    by_column = [cells.identifiers(PATIENT_ID), cells.times(OBSERVED_AT), *map(cells.values, names)]
    headers = {name: shown(column.header) for name, column in columns.items()}
    for number, row in zip(table.row_numbers, zip(*by_column, strict=True), strict=True):
        features = dict(zip(names, row[2:], strict=True))
        try:
            yield reader.case(features, row[0], row[1], allow_sparse=allow_sparse)
        except InvalidInput as error:
            # The reader refuses a cell that could not be read, and the cell itself knows better why.
            sent = {PATIENT_ID: row[0], OBSERVED_AT: row[1], **features}
            yield placed(error, number, headers, sent)
