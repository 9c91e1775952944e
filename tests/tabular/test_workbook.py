from datetime import date, datetime

import pytest

from nearcase.tabular.files.table import read_table
from tests.support.tables import as_xlsx, refusal, with_sheet_xml


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (123, None, "123"),
        (123456789012345, None, "123456789012345"),
        (110101199003077777, None, "1.10101199003078E+17"),
        ("000123", None, "000123"),
        (123, "000000", "000123"),
        (5.25, "0.0", "5.25"),
        (0.065, "0.0%", "6.5%"),
        (0.07, "0%", "7%"),
        (True, None, "TRUE"),
        (date(2024, 3, 4), "dd/mm/yyyy", "2024-03-04"),
        (datetime.fromisoformat("2024-03-04 09:30"), None, "2024-03-04 09:30:00"),
        ("#DIV/0!", None, "#DIV/0!"),
        ("=1+1", None, "#UNCALCULATED!"),
    ],
)
def test_a_cell_reads_as_what_it_means(value, number_format, text):
    def change(sheet):
        sheet["A2"].number_format = number_format or sheet["A2"].number_format

    assert read_table(as_xlsx([["a", "b"], [value, 1]], change)).rows == [(text, "1")]


def test_rows_are_numbered_as_in_the_sheet_wherever_the_table_starts():
    table = read_table(as_xlsx([["a", "b"], [1, 2]], lambda sheet: sheet.move_range("A1:B2", rows=4, cols=2)))
    assert (table.header, table.rows, table.row_numbers) == (("a", "b"), [("1", "2")], [6])


def test_a_cell_merged_down_belongs_to_each_of_its_rows():
    rows = [[None, "id", "bp"], [None, "P1", 120], [None, None, 130], [None, None, 140]]
    assert read_table(as_xlsx(rows, lambda sheet: sheet.merge_cells("B2:B3"))).column("id") == [
        "P1",
        "P1",
        "",
    ]


def test_a_cover_page_and_a_hidden_sheet_are_passed_over_and_a_further_table_is_mentioned():
    def change(sheet):
        sheet.title = "March"
        sheet.parent.create_sheet("April").append(["a", "b"])
        sheet.parent.create_sheet("Cover", 0).append(["Exported on Monday"])
        sheet.parent.create_sheet("Lists", 0).append(["x", "y"])
        sheet.parent["Lists"].sheet_state = "hidden"

    table = read_table(as_xlsx([["a", "b"], [1, 2]], change))
    assert table.rows == [("1", "2")]
    assert '"March"' in table.warnings[0].message


def test_formatting_far_outside_the_table_does_not_count():
    def change(sheet):
        sheet["XFD1048576"].number_format = "0.0"

    assert read_table(as_xlsx([["a"], [1]], change)).rows == [("1",)]


def test_cells_need_not_state_their_places():
    header = b'<row><c t="str"><v>a</v></c><c t="str"><v>b</v></c></row>'
    assert read_table(with_sheet_xml(header + b"<row><c><v>1</v></c><c><v>2</v></c></row>")).rows == [
        ("1", "2")
    ]


@pytest.mark.parametrize(("value", "number_format"), [(-1e15, "yyyy-mm-dd"), (1e300, "[h]:mm")])
def test_a_time_that_breaks_the_workbook_reader_is_refused(value, number_format):
    def change(sheet):
        sheet["A2"].number_format = number_format

    assert "damaged" in refusal(read_table, as_xlsx([["a"], [value]], change)).message


def test_an_empty_workbook_is_refused():
    assert "empty" in refusal(read_table, as_xlsx([])).message
