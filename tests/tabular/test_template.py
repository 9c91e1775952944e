import io

import openpyxl
import pytest

from nearcase.domain.cases.values import example_case
from nearcase.domain.reading import CaseReader
from nearcase.specs.loading import read_spec
from nearcase.tabular.cases import read_samples
from nearcase.tabular.files.table import read_table
from nearcase.tabular.template import template
from tests.support.tables import as_csv, demo_reader

ODD = CaseReader(
    read_spec(
        '[features]\n"年龄".unit = "years"\n"glucose (2 h)".unit = "mmol/L"\negfr.unit = "mL/min/(1.73 m2)"'
    )
)


def filled_in(data, kind, row):
    if kind == "csv":
        return data + as_csv([row])
    book, saved = openpyxl.load_workbook(io.BytesIO(data)), io.BytesIO()
    book.active.append(row)
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize("reader", [demo_reader("heart"), demo_reader("checkup"), ODD])
def test_a_filled_in_template_is_read_without_a_warning(reader, kind):
    example = example_case(reader.spec)
    row = ["000123", "2024-03-04", *example.values(), 1]
    read = read_samples(read_table(filled_in(template(reader.spec, kind, True), kind, row)), reader)
    (sample,) = read.samples
    assert (sample.case.features, sample.case.patient_id, read.warnings) == (example, "000123", ())


def test_a_workbook_keeps_identifiers_and_names_as_text():
    sheet = openpyxl.load_workbook(io.BytesIO(template(read_spec('[features."=1+1"]'), "xlsx"))).active
    assert sheet.column_dimensions["A"].number_format == "@"
    assert (sheet["C1"].value, sheet["C1"].data_type) == ("=1+1", "s")
