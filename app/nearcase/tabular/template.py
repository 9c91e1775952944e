"""An empty table for a model, to fill in."""

import codecs
import io
from collections.abc import Sequence
from typing import Literal

from xlsxwriter import Workbook

from nearcase.domain.cases.values import example_case
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Feature, Kind, Outcome, Spec
from nearcase.domain.spec.units import units_of
from nearcase.tabular.files import GUIDE_SHEET
from nearcase.tabular.files.delimited import write_csv
from nearcase.tasks import task_of

_AS_TEXT = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
_GUIDE_HEADER = ("Column", "Meaning", "Needed", "Values", "Example")
_WHOSE_AND_WHEN = (
    (PATIENT_ID, "Patient's identifier", "for a trend", "any text", "000123"),
    (OBSERVED_AT, "When it was measured", "for a trend", "a date, with or without a time", "2024-03-04"),
)


def template(spec: Spec, kind: Literal["csv", "xlsx"], with_outcome: bool = False) -> bytes:
    """A file with the headers alone: someone would forget to delete an example row, and upload it."""
    columns = [*spec.features, *([task_of(spec.outcome).column] if with_outcome else [])]
    follow_up = _follow_up(spec.outcome) if with_outcome else []
    header = [PATIENT_ID, OBSERVED_AT, *map(heading_of, columns), *(heading for heading, *_ in follow_up)]
    if kind == "csv":
        # Excel needs the mark to read UTF-8, and a file in ASCII is better without.
        text = write_csv(header, [])
        return text if text.isascii() else codecs.BOM_UTF8 + text
    examples = example_case(spec)
    guide = [
        (
            heading_of(column),
            column.label,
            _need(column, spec),
            _values(column),
            examples.get(column.name, ""),
        )
        for column in columns
    ]
    return _workbook(header, [*_WHOSE_AND_WHEN, *guide, *follow_up])


def _follow_up(outcome: Outcome) -> list[tuple[str, ...]]:
    """The guide's row for the time column, if the model has one."""
    if (name := outcome.time_column) is None:
        return []
    meaning = "Time until the event, or until last known free of it"
    a_date = f"a date, counted from {OBSERVED_AT}"
    if (unit := outcome.time_unit) is None:
        return [(name, meaning, "required", a_date, "2025-09-04")]
    heading = time_heading(name, unit)
    return [(heading, meaning, "required", f"a number of {unit} from 0, or {a_date}", "2")]


def time_heading(name: str, unit: str) -> str:
    return name if name == unit else heading_of(Feature(name, Kind.NUMBER, unit=unit))


def heading_of(column: Feature) -> str:
    has_unit = column.unit and not column.name.endswith(")")
    return f"{column.name} ({column.unit})" if has_unit else column.name


def _need(column: Feature, spec: Spec) -> str:
    return "required" if column.required or column.name == spec.outcome.column else "optional"


def _values(column: Feature) -> str:
    if column.kind is Kind.FLAG:
        return "1 or 0, yes or no"
    if column.kind is Kind.CATEGORY:
        return ", ".join(category.name for category in column.categories)
    bounds = (("from", column.minimum), ("up to", column.maximum))
    span = " ".join(["a number", *(f"{word} {bound:g}" for word, bound in bounds if bound is not None)])
    others = " or ".join(units_of(column)[1:])
    return f"{span}; for {others}, change the unit in the header" if others else span


def _workbook(header: Sequence[str], guide: Sequence[Sequence[object]]) -> bytes:
    data = io.BytesIO()
    with Workbook(data, _AS_TEXT) as book:
        bold = book.add_format({"bold": True})
        patients = book.add_worksheet("Patients")
        patients.write_row(0, 0, header, bold)
        patients.freeze_panes(1, 0)
        for position, heading in enumerate(header):
            patients.set_column(position, position, max(len(heading) + 2, 12))
        # As text, or Excel would turn the identifier 000123 into 123.
        patients.set_column(0, 0, 16, book.add_format({"num_format": "@"}))
        patients.set_column(1, 1, 16, book.add_format({"num_format": "yyyy-mm-dd"}))
        sheet = book.add_worksheet(GUIDE_SHEET)
        sheet.write_row(0, 0, _GUIDE_HEADER, bold)
        for row, cells in enumerate(guide, 1):
            sheet.write_row(row, 0, [str(cell) for cell in cells])
        sheet.autofit()
    return data.getvalue()
