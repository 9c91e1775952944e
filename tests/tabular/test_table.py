import csv
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearcase.tabular.files.table import read_table
from nearcase.tabular.files.text import decode
from tests.support.tables import as_csv, as_xlsx, refusal, table_of

HEADER = ("patient_id", "age", "sex")
ROWS = [("000123", "61", "male"), ("7", "", "female")]
CLEAN = "patient_id,age,sex\n000123,61,male\n7,,female\n"


@pytest.mark.parametrize(
    ("text", "row_numbers"),
    [
        (CLEAN.replace(",", ";"), [2, 3]),
        (CLEAN.replace(",", "\t"), [2, 3]),
        (CLEAN.replace(",", "|"), [2, 3]),
        (CLEAN.replace(",", ", "), [2, 3]),
        (CLEAN.replace("\n", "\r"), [2, 3]),
        (CLEAN.replace("\n", "\r\n").rstrip(), [2, 3]),
        (CLEAN.replace("\n", "\n\n") + " \n,,\n", [3, 5]),
        (CLEAN.replace("\n", ",,\n"), [2, 3]),
        ("patient_id,age,sex\n000123,61,male,\n7,,female,\n", [2, 3]),
        (",patient_id,age,sex\n,000123,61,male\n,7,,female\n", [2, 3]),
        ("sep=;\n" + CLEAN.replace(",", ";"), [2, 3]),
        ("Ward 3; March, 2024\n\n" + CLEAN, [4, 5]),
        ("Exported,2024-03-04,\nRows,2,\n" + CLEAN, [4, 5]),
        ("Who,Basics,Basics\n" + CLEAN, [3, 4]),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(text, row_numbers):
    table = table_of(text)
    assert (table.header, table.rows, table.row_numbers, table.warnings) == (HEADER, ROWS, row_numbers, ())


def test_a_cell_of_several_lines_is_one_row():
    assert table_of('note,age\n"one\ntwo",61\nthree,62\n').row_numbers == [2, 3]


def test_decimal_commas_do_not_pass_for_separators():
    assert table_of("weight, kg;height\n70,5;170\n80,5;180\n").rows == [("70,5", "170"), ("80,5", "180")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_chinese_reads_alike_in_each_encoding(encoding):
    table = read_table("年龄,性别\n61,男\n58,女\n".encode(encoding))
    assert (table.header, table.rows) == (("年龄", "性别"), [("61", "男"), ("58", "女")])


@pytest.mark.parametrize("cell", ["≥3", "Ⅱ", "N°123", "−２", "–", "±", "José", "27 ℃", "病案 12"])
def test_utf8_is_never_taken_for_another_encoding(cell):
    assert table_of(f"id,x\n{cell},1\n").rows == [(cell, "1")]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(text=st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")))
def test_any_utf8_is_read_as_utf8(text):
    assert decode(text.encode()) == (text, False)


@pytest.mark.parametrize(("cell", "encoding"), [("≥3", "utf-8"), ("µmol/L", "cp1252"), ("男", "gbk")])
@pytest.mark.parametrize("lines", [1, 30_000, 1_100_000])
def test_one_sign_at_the_end_of_a_long_file_decides_its_encoding(cell, encoding, lines):
    text = "P1,61,male\n" * lines + f"P2,58,{cell}\n"
    assert decode(text.encode(encoding)).text[-20:] == text[-20:]


@pytest.mark.parametrize(
    ("encoding", "text"), [("gb18030", "王喆"), ("windows-1252", "µmol/L"), ("cp1251", "возраст")]
)
def test_a_stated_encoding_is_used(encoding, text):
    assert read_table(f"{text},b\n1,2\n".encode(encoding), encoding).header == (text, "b")


def test_a_column_without_a_name_is_ignored_with_a_warning():
    table = table_of(",age\n0,61\n1,62\n")
    assert (table.rows, [notice.code for notice in table.warnings]) == (
        [("61",), ("62",)],
        ["unnamed_columns"],
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"a,b\n", "a header but no rows"),
        (b"a,b\n1,2\n1,2,3\n", "row 3: has too many cells"),
        (b"a,b,\n1,2,\n1,2,3\n", "row 3: has too many cells"),
        (b"a,b,c\n1,2,\n1,2,5,\n", "row 3: has too many cells"),
        (b"a,b,c\n1,2,5,\n1,2,\n", "row 2: has too many cells"),
        (b"a,b,c\n1,2,3\n1,2", "row 3: has too few cells"),
        (b'a,b\n1,2\n"3,4\n5,6\n', "row 3: a quote is not closed"),
        (b"a,b\n1,x\0\n", "Line 2 holds a NUL"),
        (b"61,male,130\n58,female,120\n", "row 1: holds values, not names"),
        (b"glucose,sex\nmmol/L,\n5,m\n", "row 2: holds units"),
        (b"age,glucose,died\nyears,mmol/L,0/1\n61,5,1\n", "row 2: holds units"),
        (b"ratio,died\n[nmol/mg],1=yes\n5,1\n", "row 2: holds units"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old .xls"),
        (b"PK\x03\x04 and no more", "damaged"),
        (b"\x89PNG\r\n\x1a\n\x81\x8d\xff\xff", "not text"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(content, cause):
    assert cause in refusal(read_table, content).message


@pytest.mark.parametrize(
    ("top", "header"),
    [
        (
            "#Patient,Age,Status\n#Who,At diagnosis,Ever\n#STRING,NUMBER,STRING\n#1,1,1\nid,age,died",
            "id",
        ),
        ("# exported by A, B, C and D, in March\nid,age,died", "id"),
        ("# our study\n#id,age,died", "#id"),
        ("#,age,died", "#"),
    ],
)
def test_comment_lines_above_the_header_are_skipped(top, header):
    table = read_table(f"{top}\nP1,61,1\nP2,58,0\n".encode())
    assert (table.header, len(table.rows)) == ((header, "age", "died"), 2)


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-8-sig"])
def test_pythons_name_for_utf8_with_a_mark_is_understood(saved_as):
    assert read_table("âge,b\n1,2".encode(saved_as), "utf-8-sig").header == ("âge", "b")


def test_an_unknown_encoding_is_named():
    assert '"klingon"' in refusal(read_table, CLEAN.encode(), "klingon").message


def test_a_missing_column_is_refused_with_the_nearest_name():
    assert 'Did you mean "patient_id"' in refusal(table_of(CLEAN).column, "patient_di").message


cells = st.text("ab01 .,;|\t\n\"'-/%é男", max_size=6).map(str.strip)
# An apostrophe before a formula's sign is an export's guard, which the reader takes off.
cells = cells.filter(lambda cell: not re.match(r"'+\s*-", cell))
bodies = st.lists(st.tuples(st.integers(0, 999).map("{:04}".format), cells, cells), min_size=1, max_size=6)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    rows=bodies,
    title=st.sampled_from([[], [["Ward 3"], []]]),
    padding=st.sampled_from([(), ("", "")]),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gbk"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_csv_reads_back_equal(rows, title, padding, separator, line_end, encoding, quoting):
    lines = [*title, *((*row, *padding) for row in [HEADER, *rows])]
    stated = "gbk" if encoding == "gbk" else None
    table = read_table(as_csv(lines, separator, line_end, encoding, quoting), stated)
    assert (table.header, table.rows) == (HEADER, rows)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(rows=bodies)
def test_any_workbook_reads_back_equal(rows):
    table = read_table(as_xlsx([["Ward 3"], [], HEADER, *rows]))
    assert (table.header, table.rows, table.row_numbers[0]) == (HEADER, rows, 4)
