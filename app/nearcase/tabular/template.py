"""An empty table for a model, to fill in."""

import io
from collections.abc import Sequence
from typing import Literal

from xlsxwriter import Workbook

from nearcase.domain.cases.values import example_case
from nearcase.domain.class_words import class_in_words, roles_of
from nearcase.domain.spec import OBSERVED_AT, PATIENT_ID, Feature, Kind, Outcome, Spec
from nearcase.domain.spec.units import units_of
from nearcase.tabular.columns import heading_of
from nearcase.tabular.files import GUIDE_SHEET
from nearcase.tabular.files.delimited import write_csv_for_excel
from nearcase.tasks import task_of

_AS_TEXT = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
_GUIDE_HEADER = ("Column", "Meaning", "Needed", "Values", "Example")
_WHOSE_AND_WHEN = (
    (
        PATIENT_ID,
        "The patient's identifier, as in your own records. It joins a patient's rows, so that nobody counts "
        "twice, and lets you correct a row or erase a patient later.",
        "advised",
        "any text",
        "000123",
    ),
    (
        OBSERVED_AT,
        "When it was measured. It tells one patient's visits apart, and puts them in order.",
        "advised",
        "a date, with or without a time",
        "2024-03-04",
    ),
)
_GUIDE_WIDTHS = (30, 52, 11, 52, 14)


def template(spec: Spec, kind: Literal["csv", "xlsx"], with_outcome: bool = False) -> bytes:
    """A file with the headers alone: someone would forget to delete an example row, and upload it."""
    examples = example_case(spec)
    guide = [
        *_WHOSE_AND_WHEN,
        *(
            (heading_of(one), one.label, _need(one), _values(one), str(examples.get(one.name, "")))
            for one in spec.features
        ),
        *([_outcome(spec.outcome), *_follow_up(spec.outcome)] if with_outcome else []),
    ]
    header = [heading for heading, *_ in guide]
    if kind == "csv":
        return write_csv_for_excel(header, [])
    return _workbook(header, guide)


def _outcome(outcome: Outcome) -> tuple[str, ...]:
    """The guide's row for the outcome, which says which of its values is the event."""
    task = task_of(outcome)
    column, roles = task.reader.column, roles_of(outcome, task.reader.event, task.reader.competing)
    meanings = []
    for category in outcome.classes:
        words = class_in_words(category.name, outcome).lower()
        name = category.name if words == category.name.lower() else f"{category.name} ({words})"
        meanings.append(f"{name}: {roles[category.name]}" if category.name in roles else name)
    values = "; ".join(meanings) or _values(column)
    return (
        heading_of(column),
        f"The outcome. {task.wording.subject}",
        "required",
        values,
        task.reader.event or "",
    )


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
    """The header of the follow-up column, which states its unit."""
    return name if name == unit else heading_of(Feature(name, Kind.NUMBER, unit=unit))


def _need(column: Feature) -> str:
    return "required" if column.required else "optional"


def _values(column: Feature) -> str:
    if column.kind is Kind.FLAG:
        return "1 or 0, yes or no"
    if column.kind is Kind.CATEGORY:
        return ", ".join(category.name for category in column.categories)
    bounds = (("from", column.minimum), ("up to", column.maximum))
    span = " ".join(["a number", *(f"{word} {bound:g}" for word, bound in bounds if bound is not None)])
    others = " or ".join(units_of(column)[1:])
    return f"{span}; for {others}, change the unit in the header" if others else span


def _workbook(header: Sequence[str], guide: Sequence[Sequence[str]]) -> bytes:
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
            sheet.write_row(row, 0, cells)
        wrapped = book.add_format({"text_wrap": True, "valign": "top"})
        for position, width in enumerate(_GUIDE_WIDTHS):
            sheet.set_column(position, position, width, wrapped)
    return data.getvalue()
