import re
from datetime import date, datetime

import pytest
from openpyxl.chart import BarChart

from nearcase.tabular.files import SheetChoice
from nearcase.tabular.files.table import read_table
from tests.support.tables import (
    HEART_CASE,
    as_xlsx,
    by_xlsxwriter,
    cases_of,
    demo_reader,
    packed,
    parts_of,
    refusal,
    rewritten,
    with_sheet_xml,
)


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
        (0.065, r"0.0\ %", "6.5%"),
        (0.065, "0.0%_)", "6.5%"),
        (-0.065, '[Blue]0.0%;[Red]-0.0%;"-"', "-6.5%"),
        (0.065, '"HbA1c "0.0%', "6.5%"),
        (6.5, '0.0"%"', "6.5"),
        (6.5, r"0.0\%", "6.5"),
        (6.5, "0.0_%", "6.5"),
        (123, "000000_);@", "000123"),
        (5, '00" mmHg"', "5"),
        (0, None, "0"),
        ("one_x000D_two", None, "one\rtwo"),
        (-1e15, "yyyy-mm-dd", "#VALUE!"),
        (True, None, "TRUE"),
        (date(2024, 3, 4), "dd/mm/yyyy", "2024-03-04"),
        (datetime.fromisoformat("2024-03-04 09:30"), None, "2024-03-04 09:30:00"),
        ("#DIV/0!", None, "#DIV/0!"),
        ("=1+1", None, "#UNCALCULATED!"),
    ],
)
@pytest.mark.filterwarnings("ignore:Cell A2 is marked as a date")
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


def test_a_chart_on_a_sheet_of_its_own_is_passed_over():
    def change(sheet):
        sheet.parent.create_chartsheet("Chart", 0).add_chart(BarChart())

    assert read_table(as_xlsx([["a", "b"], [1, 2]], change)).rows == [("1", "2")]


def test_formatting_far_outside_the_table_does_not_count():
    def change(sheet):
        sheet["XFD1048576"].number_format = "0.0"

    assert read_table(as_xlsx([["a"], [1]], change)).rows == [("1",)]


def test_cells_need_not_state_their_places():
    header = b'<row><c t="str"><v>a</v></c><c t="str"><v>b</v></c></row>'
    assert read_table(with_sheet_xml(header + b"<row><c><v>1</v></c><c><v>2</v></c></row>")).rows == [
        ("1", "2")
    ]


@pytest.mark.parametrize("built_in", [14, 31, 57, 58])
def test_a_date_in_a_built_in_format_of_any_country_is_a_date(built_in):
    assert read_table(by_xlsxwriter([["a", "b"], [45306, "x"]], built_in)).rows == [("2024-01-15", "x")]


def prefixed(workbook):
    parts = parts_of(workbook)
    for name in ("xl/worksheets/sheet1.xml", "xl/styles.xml", "xl/workbook.xml"):
        parts[name] = re.sub(rb"<(/?)(?=\w)", rb"<\1x:", parts[name]).replace(b"xmlns=", b"xmlns:x=")
    return packed(parts)


def strict(workbook):
    usual, other = b"http://schemas.openxmlformats.org/", b"http://purl.oclc.org/ooxml/"
    workbook = rewritten(workbook, usual + b"spreadsheetml/2006/", other + b"spreadsheetml/")
    return rewritten(
        workbook, usual + b"officeDocument/2006/relationships", other + b"officeDocument/relationships"
    )


OTHER_WRITERS = {
    "a namespace prefix": prefixed,
    "strict Open XML": strict,
    "the type before the style": lambda book: rewritten(book, b'r="A2" s="1"', b"t='n' s='1' r='A2'"),
    "too small a stated size": lambda book: rewritten(book, b'ref="A1:B2"', b'ref="A1"'),
    "a vast stated size": lambda book: rewritten(book, b'ref="A1:B2"', b'ref="A1:XFD1048576"'),
    "a vast stated count of strings": lambda book: rewritten(book, b'Count="3"', b'Count="9000000000"'),
    "parts under other names": lambda book: packed(
        {
            name.replace("workbook.xml", "book.xml").replace("sharedStrings.xml", "text.xml"): xml
            for name, xml in parts_of(
                rewritten(rewritten(book, b"/workbook.xml", b"/book.xml"), b"sharedStrings.xml", b"text.xml")
            ).items()
        }
    ),
    "a flawed fill": lambda book: rewritten(book, b"</fills>", b"<fill/></fills>"),
}


@pytest.mark.parametrize("change", OTHER_WRITERS)
@pytest.mark.parametrize(
    ("value", "number_format", "text"), [(123, "000000", "000123"), (0.065, "0.0%", "6.5%")]
)
def test_a_workbook_reads_alike_however_its_xml_is_written(change, value, number_format, text):
    workbook = OTHER_WRITERS[change](by_xlsxwriter([["a", "b"], [value, "x"]], number_format))
    assert read_table(workbook).rows == [(text, "x")]


@pytest.mark.parametrize("write", [as_xlsx, by_xlsxwriter, lambda rows: prefixed(by_xlsxwriter(rows))])
@pytest.mark.parametrize("column", ["st_depression", "exercise_angina", "observed_at"])
def test_a_formula_that_no_spreadsheet_has_calculated_refuses_its_row(write, column):
    rows = [[*HEART_CASE, column], [*HEART_CASE.values(), "=40*2"]]
    (row,) = cases_of(write(rows), demo_reader("heart")).rows
    assert "Open the workbook in a spreadsheet, and save it" in row.message


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (b"><f>40*2</f><v>80</v>", "80"),
        (b"><f>40*0</f><v>0</v>", "0"),
        (b' t="str"><f>""</f><v></v>', ""),
        (b"><f>40*2</f>", "#UNCALCULATED!"),
    ],
)
def test_a_formula_in_a_workbook_that_a_spreadsheet_saved_gives_its_result(cell, text):
    saved = rewritten(by_xlsxwriter([["a", "b"], ["=40*2", 1]]), b' fullCalcOnLoad="1"', b"")
    assert read_table(rewritten(saved, b"><f>40*2</f><v>0</v>", cell)).rows == [(text, "1")]


@pytest.mark.parametrize(("old", "new"), [(b'<row r="3"', b'<row r="2"'), (b'<c r="A2"', b'<c r="C2"')])
def test_cells_out_of_order_are_refused_and_not_dropped(old, new):
    workbook = rewritten(by_xlsxwriter([["a", "b"], [1, 2], [3, 4]]), old, new)
    assert "damaged" in refusal(read_table, workbook).message


def test_an_empty_workbook_is_refused():
    assert "empty" in refusal(read_table, as_xlsx([])).message


def test_the_sheet_is_the_named_one_or_the_one_that_has_the_columns():
    def add_patients(dictionary):
        sheet = dictionary.parent.create_sheet("Patients")
        for row in (["Our study"], ["age", "died"], [61, 1]):
            sheet.append(row)

    book = as_xlsx([["variable", "meaning"], ["died", "within a year"]], add_patients)
    assert read_table(book).header == ("variable", "meaning")
    assert read_table(book, choice=SheetChoice(columns=["Died"])).rows == [("61", "1")]
    assert read_table(book, choice=SheetChoice("patients")).rows == [("61", "1")]
    assert '"Sheet", "Patients"' in refusal(read_table, book, choice=SheetChoice("Data")).message


def test_rows_that_a_filter_hides_are_read_and_named():
    def hide(sheet):
        sheet.row_dimensions[3].hidden = sheet.row_dimensions[9].hidden = True

    table = read_table(as_xlsx([["a", "b"], [1, 2], [3, 4], [5, 6]], hide))
    assert len(table.rows) == 3
    assert [each.code for each in table.warnings if "row 3." in each.message] == ["hidden_rows"]
