import random
import subprocess
import sys

import pytest

from nearcase.domain.errors import TooLarge
from nearcase.domain.limits import Limits
from nearcase.tabular.files.table import read_table
from tests.support.tables import as_csv, as_xlsx, by_xlsxwriter, packed, parts_of, rewritten, with_sheet_xml

ROWS = [["a", "b", "c"], *[[1, 2, 3]] * 5]
READ_UNDER_A_CAP = """
import resource, sys
from nearcase.domain.errors import NearcaseError
from nearcase.tabular.files.table import read_table
resource.setrlimit(resource.RLIMIT_AS, (600_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)
try:
    read_table(sys.stdin.buffer.read())
except NearcaseError as error:
    print(error)
"""
ONE = b"<c><v>1</v></c>"


def far_cell(column, row):
    return with_sheet_xml(
        b'<row>%s</row><row r="%d"><c r="%s%d"><v>1</v></c></row>' % (ONE, row, column, row)
    )


def tight(workbook):
    return packed(parts_of(workbook), level=9)


def loose(workbook):
    """With a picture that does not pack, so that the file as a whole looks ordinary."""
    return packed(parts_of(workbook) | {"xl/media/image1.png": random.Random(0).randbytes(1_000_000)})


def with_many(element, after, count=1_000_000):
    return loose(rewritten(by_xlsxwriter(ROWS), after, after + element * count))


def understated_size():
    data = bytearray(with_sheet_xml(b" " * 50_000_000))
    entry = data.rindex(b"xl/worksheets/sheet1.xml") - 46
    data[entry + 24 : entry + 28] = (1000).to_bytes(4, "little")
    return bytes(data)


HOSTILE = {
    "too many bytes": (lambda: b"a\n" * 25_000_001, "50,000,000 bytes"),
    "too many rows": (lambda: b"a,b\n" + b"1,2\n" * 12_000_000, "200,000 rows"),
    "too many columns": (lambda: b"a," * 5001 + b"\n1", "5,000 columns"),
    "one endless row": (lambda: b"a,b\n" + b"12," * 16_000_000, "1,000,000 characters"),
    "an endless row of short lines": (lambda: b"a,b\n" + b'"1\n",' * 9_000_000, "1,000,000 characters"),
    "a huge cell": (lambda: b"a,b\n1," + b"x" * 900_000, "131,072 characters"),
    "endless empty lines": (lambda: b"a,b\n" + b"\n" * 40_000_000, "1,048,576 rows"),
    "the last cell of a sheet": (lambda: far_cell(b"XFD", 1_048_576), "200,000 rows, 5,000 columns"),
    "the last cell within both limits": (lambda: far_cell(b"SF", 200_000), "10,000,000 cells"),
    "a far row of unplaced cells": (
        lambda: with_sheet_xml(b'<row>%s</row><row r="1000000">%s</row>' % (ONE, ONE * 400)),
        "10,000,000 cells",
    ),
    "a sheet of too many rows": (lambda: with_sheet_xml(b"<row>%s</row>" % ONE * 200_002), "200,000 rows"),
    "unpacks to far more": (lambda: with_sheet_xml(b" " * 200_000_001), "200,000,000 bytes"),
    "unpacks to more than it says": (understated_size, "damaged"),
    "a huge string": (lambda: with_sheet_xml(b"<row><c><v>%s</v></c></row>" % (b"1" * 20_000_000)), "limit"),
    "one string in every cell": (
        lambda: with_sheet_xml(
            b'<row><c t="s"><v>0</v></c></row>' * 10_000, b"<si><t>%s</t></si>" % (b"x" * 500_000)
        ),
        "200,000,000 characters",
    ),
    "a million empty cells": (
        lambda: tight(with_sheet_xml(b"<row>%s</row>" % (b"<c/>" * 10**6))),
        "own size",
    ),
    "a million empty cells in many rows": (
        lambda: tight(with_sheet_xml(b"<row>%s</row>" % (b"<c/>" * 100) * 10_000)),
        "own size",
    ),
    "a million empty cells beside a picture": (lambda: with_many(b"<c/>", b'spans="1:3">'), "in a row"),
    "a million styles": (lambda: with_many(b"<xf/>", b'<cellXfs count="2">'), "300,000 outside"),
    "a million merges": (lambda: with_many(b'<mergeCell ref="A1:A9"/>', b"</sheetData>"), "300,000 outside"),
    "millions of strings": (lambda: tight(with_sheet_xml(b"", b"<si/>" * 5_000_000)), "own size"),
    "millions of strings beside a picture": (lambda: with_many(b"<si/>", b"</si>"), "shared strings"),
    "one sheet under many names": (
        lambda: with_many(b'<sheet name="x" sheetId="2" r:id="rId1"/>', b"<sheets>", 10_000),
        "damaged",
    ),
    "a row far past a sheet's last": (lambda: far_cell(b"A", 10**12), "row 1,048,577"),
    "empty cells far to the right": (
        lambda: with_sheet_xml(b"".join(b'<row><c r="XFD%d"/></row>' % row for row in range(1, 50_000))),
        "10,000,000 cells",
    ),
    "deep nesting": (lambda: loose(with_sheet_xml(b"<a>" * 10_000_000)), "64 deep"),
    "entities": (lambda: with_sheet_xml(b"&a;", prologue=b'<!DOCTYPE x [<!ENTITY a "b">]>'), "damaged"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on memory")
@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_file_is_refused_under_a_cap_on_memory_and_time(name):
    make, cause = HOSTILE[name]
    run = subprocess.run([sys.executable, "-c", READ_UNDER_A_CAP], input=make(), capture_output=True)
    assert cause in run.stdout.decode(), run.stderr.decode()


@pytest.mark.parametrize("write", [as_csv, as_xlsx])
def test_a_table_at_the_limits_is_read_and_one_past_them_is_refused(write):
    data = write(ROWS)
    assert (
        len(read_table(data, limits=Limits(table_bytes=len(data), table_rows=5, table_columns=3)).rows) == 5
    )
    for limits in (Limits(table_bytes=len(data) - 1), Limits(table_rows=4), Limits(table_columns=2)):
        with pytest.raises(TooLarge, match="limit"):
            read_table(data, limits=limits)
