"""Excel workbooks."""

import io
from collections.abc import Iterator

from python_calamine import CalamineWorkbook

from nearcase.domain.limits import Limits
from nearcase.domain.prediction import Notice

GUIDE_SHEET = "Guide"


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def read_workbook(data: bytes, limits: Limits) -> tuple[Iterator[tuple[int, list[str]]], tuple[Notice, ...]]:
    sheet = CalamineWorkbook.from_filelike(io.BytesIO(data)).get_sheet_by_index(0)
    return enumerate(([str(cell).removesuffix(".0") for cell in row] for row in sheet.iter_rows()), 1), ()
