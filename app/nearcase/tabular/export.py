"""Samples as a table in a model's names and units, written a block at a time, which reads back the same."""

import codecs
from collections.abc import Iterable, Iterator
from datetime import tzinfo
from functools import partial
from pathlib import Path

from xlsxwriter import Workbook

from nearcase.domain.cases.bounds import Bound
from nearcase.domain.cases.case import Sample, Value
from nearcase.domain.cases.values import possible_range
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Feature, Spec
from nearcase.domain.spec.horizon import DAYS_IN
from nearcase.tabular.cells import identifier_cell
from nearcase.tabular.columns import heading_of
from nearcase.tabular.files import ROWS_OF_A_SHEET
from nearcase.tabular.files.delimited import Cell, csv_lines
from nearcase.tabular.results import write_row
from nearcase.tabular.template import time_heading
from nearcase.tasks import task_of

_CHUNK_BYTES = 1 << 16


class SampleTable:
    """The header, and each sample's cells. Any further column would be a feature to `train`."""

    def __init__(self, spec: Spec, zone: tzinfo) -> None:
        self._spec, self._zone, self._task = spec, zone, task_of(spec.outcome)
        # Also for a model that was trained on dates, since a sample may have no date to count from.
        self._time_unit = spec.outcome.time_unit or "days"
        self.header = [PATIENT_ID, OBSERVED_AT, *map(heading_of, (*spec.features, self._task.reader.column))]
        if spec.outcome.time_column:
            self.header.append(time_heading(spec.outcome.time_column, self._time_unit))

    def cells(self, sample: Sample) -> list[Cell]:
        """The sample's cells, in the order of the header."""
        case = sample.case
        values = [_unambiguous(case.features.get(one.name), one) for one in self._spec.features]
        values.append(self._task.reader.written(sample.outcome))
        if sample.days is not None:
            values.append(sample.days / DAYS_IN[self._time_unit])
        return [
            case.patient_id and identifier_cell(case.patient_id),
            case.observed_at.astimezone(self._zone).isoformat() if case.observed_at else None,
            *map(_without_point, values),
        ]

    def csv_header(self) -> bytes:
        """The header as CSV, with the byte order mark that Excel needs if it is not all ASCII."""
        columns = (*self._spec.features, self._task.reader.column)
        words = [*self.header, *(category.name for column in columns for category in column.categories)]
        return (b"" if "".join(words).isascii() else codecs.BOM_UTF8) + csv_lines([self.header])

    def csv_rows(self, samples: Iterable[Sample]) -> bytes:
        """The samples as lines of CSV, without a header."""
        return csv_lines(map(self.cells, samples))


def _unambiguous(value: Value | None, feature: Feature) -> Value | None:
    """A value that only the sickest have repeats its unit, or its reader would suspect another."""
    if value is None or not feature.unit:
        return value
    low, high = possible_range(feature)
    is_usual = low < Bound.of(value).limit < high if isinstance(value, str) else low <= value <= high
    return value if is_usual else f"{value} {feature.unit}"


def _without_point(value: Value | None) -> Cell:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def check_fits_a_sheet(rows: int) -> None:
    if rows >= ROWS_OF_A_SHEET:
        raise InvalidInput(
            f"A sheet holds {ROWS_OF_A_SHEET - 1:,} rows under its header, and this site has {rows:,} "
            "outcomes and samples. Export them as CSV."
        )


class SampleWorkbook:
    """A workbook whose rows go to files in `folder` as they come. Text stays text in its cells."""

    def __init__(self, table: SampleTable, folder: Path) -> None:
        self._table, self._path, self._rows = table, folder / "export.xlsx", 0
        options = {"constant_memory": True, "tmpdir": str(folder), "use_zip64": True}
        self._book = Workbook(self._path, options)
        self._sheet = self._book.add_worksheet("Patients")
        self._sheet.freeze_panes(1, 0)
        bold = self._book.add_format({"bold": True})
        for position, heading in enumerate(table.header):
            self._sheet.set_column(position, position, max(len(heading) + 2, 26 if position < 2 else 12))
            self._sheet.write_string(0, position, heading, bold)

    def add(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            self._rows += 1
            check_fits_a_sheet(self._rows)
            write_row(self._sheet, self._rows, self._table.cells(sample))

    def close(self) -> None:
        self._book.close()

    def chunks(self) -> Iterator[bytes]:
        """The file, once it is closed."""
        with self._path.open("rb") as file:
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")
