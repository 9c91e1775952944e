"""The zip archive of an xlsx file, which measures each part before openpyxl may read it."""

import io
from collections import Counter
from dataclasses import dataclass, field
from typing import IO, Any, NoReturn
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from openpyxl.xml.constants import ARC_STYLE, REL_NS, SHEET_MAIN_NS

from nearcase.domain.errors import TooLarge
from nearcase.domain.limits import Limits

# A sheet's XML packs to about a tenth.
_TIGHTEST_PACKING = 200
_ALWAYS_ALLOWED = 1_000_000
_MOST_PARTS, _MOST_OPENINGS, _MOST_ROWS_OR_STRINGS = 2_000, 5, 2_000_000
# openpyxl keeps in memory one whole row or shared string, and everything that is neither.
_MOST_IN_A_ROW, _MOST_OUTSIDE_ROWS, _DEEPEST, _LONGEST_CELL = 50_000, 300_000, 64, 1_000_000
# Excel's "Strict Open XML" differs by these names, which openpyxl does not know.
_STRICT = {
    b"http://purl.oclc.org/ooxml/spreadsheetml/main": SHEET_MAIN_NS.encode(),
    b"http://purl.oclc.org/ooxml/officeDocument/relationships": REL_NS.encode(),
}
# The built-in formats of East Asian dates, such as 2024年3月4日, which openpyxl takes for numbers.
_ASIAN_DATES, _PLAIN_DATE = {str(number) for number in (*range(27, 37), *range(50, 59))}, "22"
_PLAIN_STYLES = (
    "<styleSheet><fonts><font/></fonts><fills><fill><patternFill/></fill></fills><borders><border/></borders>"
    '<cellStyleXfs><xf/></cellStyleXfs><cellStyles><cellStyle name="Normal" xfId="0"/></cellStyles>'
    "</styleSheet>"
)


@dataclass
class Outline:
    """What a part says and openpyxl's read-only mode does not pass on."""

    cell_count: int = 0
    # The cells that hold a formula, counted from 1 in the order of the sheet.
    formulas: set[int] = field(default_factory=set)
    merged_ranges: list[str] = field(default_factory=list)
    # Its writer stored placeholders for the results of formulas, and left a spreadsheet to work them out.
    awaits_calculation: bool = False

    def note(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "c":
            self.cell_count += 1
        elif tag == "f":
            self.formulas.add(self.cell_count)
        elif tag == "mergeCell":
            self.merged_ranges.append(attributes["ref"])
        elif tag == "calcPr":
            # openpyxl takes this to be true where it is absent, as it is from all that Excel saves.
            self.awaits_calculation = attributes.get("fullCalcOnLoad") in ("1", "true")


class MeasuredArchive(ZipFile):
    """Raises TooLarge past a limit, and ValueError or ExpatError for what no spreadsheet writes."""

    def __init__(self, data: bytes, limits: Limits) -> None:
        super().__init__(io.BytesIO(data))
        if len(self.infolist()) > _MOST_PARTS:
            raise _over(f"{_MOST_PARTS:,} parts")
        self.outlines: dict[str, Outline] = {}
        self._limits, self._packed, self._unpacked = limits, len(data), 0
        self._openings: Counter[str] = Counter()

    def open(self, name: str | ZipInfo, *_: Any, **__: Any) -> IO[bytes]:
        part = name if isinstance(name, ZipInfo) else self.getinfo(name)
        path = part.filename
        self._openings[path] += 1
        if self._openings[path] > _MOST_OPENINGS or part.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise ValueError("many sheets share a part, or it is packed in an unusual way")
        if path not in self.outlines:
            self._count_unpacked(part.file_size)
        with super().open(part) as stream:
            xml = stream.read(part.file_size)
        if path not in self.outlines:
            self._limits.check_unread_rows(xml.count(b"</c></row>"))
            self.outlines[path] = _outline(xml)
        for strict, usual in _STRICT.items():
            xml = xml.replace(strict, usual)
        return io.BytesIO(_number_formats_alone(xml) if path == ARC_STYLE else xml)

    def _count_unpacked(self, size: int) -> None:
        self._unpacked += size
        if self._unpacked > (most := self._limits.unpacked_bytes):
            raise _over(f"{most:,} bytes, unpacked")
        if self._unpacked > max(_TIGHTEST_PACKING * self._packed, _ALWAYS_ALLOWED):
            raise _over(f"{_TIGHTEST_PACKING} times its own size, unpacked")


def _outline(xml: bytes) -> Outline:
    outline, parser = Outline(), expat.ParserCreate("utf-8", " ")
    depth = row_depth = in_row = outside_rows = rows = last_start = 0

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth, row_depth, in_row, outside_rows, rows, last_start
        tag, depth = name.rpartition(" ")[2], depth + 1
        if row_depth:
            in_row += 1
        elif tag in ("row", "si"):
            row_depth, in_row, rows = depth, 0, rows + 1
            if rows > _MOST_ROWS_OR_STRINGS:
                raise _over(f"{_MOST_ROWS_OR_STRINGS:,} rows or shared strings")
        else:
            outside_rows += 1
        outline.note(tag, attributes)
        if in_row > _MOST_IN_A_ROW or outside_rows > _MOST_OUTSIDE_ROWS or depth > _DEEPEST:
            raise _over(
                f"{_MOST_IN_A_ROW:,} XML elements in a row, {_MOST_OUTSIDE_ROWS:,} outside or {_DEEPEST} deep"
            )
        if parser.CurrentByteIndex - last_start > _LONGEST_CELL:
            raise _over(f"{_LONGEST_CELL:,} bytes in a cell")
        last_start = parser.CurrentByteIndex

    def end(_: str) -> None:
        nonlocal depth, row_depth
        row_depth, depth = 0 if depth == row_depth else row_depth, depth - 1

    def refuse_entities(*_: object) -> NoReturn:
        raise ValueError("entities can unpack to any size")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.StartDoctypeDeclHandler = refuse_entities
    parser.Parse(xml, True)
    if len(xml) - last_start > _LONGEST_CELL:
        raise _over(f"{_LONGEST_CELL:,} bytes in a cell")
    return outline


def _number_formats_alone(styles: bytes) -> bytes:
    """The styles without their fonts, fills and borders: openpyxl refuses a workbook for a flaw in one."""
    sent, root = ElementTree.fromstring(styles), ElementTree.fromstring(_PLAIN_STYLES)
    root.extend([*sent.findall("{*}numFmts"), *sent.findall("{*}cellXfs")])
    dates = _ASIAN_DATES - {own.get("numFmtId") for own in root.findall("{*}numFmts/*")}
    for style in root.findall("{*}cellXfs/*"):
        number = style.get("numFmtId", "0")
        style.attrib, style[:] = {"numFmtId": _PLAIN_DATE if number in dates else number}, []
    return ElementTree.tostring(root)


def _over(limit: str) -> TooLarge:
    return TooLarge(f"The workbook is over the limit of {limit}. Copy the table to a new one, or send CSV.")
