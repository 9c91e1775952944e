"""Measures the parts of an xlsx file, and packs those that hold its cells into a new one for openpyxl."""

import io
import posixpath
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from nearcase.domain.errors import TooLarge
from nearcase.domain.limits import Limits

# A sheet's XML packs to about a tenth.
_TIGHTEST_PACKING = 200
_ALWAYS_ALLOWED = 1_000_000
_MOST_PARTS, _MOST_ROWS_OR_STRINGS = 2_000, 2_000_000
# openpyxl keeps in memory one whole row or shared string, and everything that is neither.
_MOST_IN_A_ROW, _MOST_OUTSIDE_ROWS, _DEEPEST, _LONGEST_CELL = 50_000, 300_000, 64, 1_000_000
_STYLES = "xl/styles.xml"
_RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
# Excel's "Strict Open XML" differs by these names, which openpyxl does not know.
_STRICT = {
    b"http://purl.oclc.org/ooxml/spreadsheetml/main": b"http://schemas.openxmlformats.org/spreadsheetml/2006/main",
    b"http://purl.oclc.org/ooxml/officeDocument/relationships": _RELATIONSHIPS.encode(),
}
# The built-in formats of East Asian dates, such as 2024年3月4日, which openpyxl takes for numbers.
_ASIAN_DATES, _PLAIN_DATE = {str(number) for number in (*range(27, 37), *range(50, 59))}, "22"
_PLAIN_STYLES = (
    "<styleSheet><fonts><font/></fonts><fills><fill><patternFill/></fill></fills><borders><border/></borders>"
    '<cellStyleXfs><xf/></cellStyleXfs><cellStyles><cellStyle name="Normal" xfId="0"/></cellStyles>'
    "</styleSheet>"
)


@dataclass
class PartOutline:
    """What a part says and openpyxl's read-only mode does not pass on."""

    cell_count: int = 0
    # For each cell that holds a formula, counted from 1 in the order of the sheet: whether it gives text.
    formulas: dict[int, bool] = field(default_factory=dict)
    merged_ranges: list[str] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)
    # Its writer stored placeholders for the results of formulas, and left a spreadsheet to work them out.
    awaits_calculation: bool = False
    _is_text: bool = False
    _row: int = 0

    def note(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "c":
            self.cell_count, self._is_text = self.cell_count + 1, attributes.get("t") == "str"
        elif tag == "f":
            self.formulas[self.cell_count] = self._is_text
        elif tag == "row":
            self._row = int(float(attributes.get("r", self._row + 1)))
            if attributes.get("hidden") in ("1", "true"):
                self.hidden_rows.append(self._row)
        elif tag == "mergeCell":
            self.merged_ranges.append(attributes["ref"])
        elif tag == "calcPr":
            # openpyxl takes this to be true where it is absent, as it is from all that Excel saves.
            self.awaits_calculation = attributes.get("fullCalcOnLoad") in ("1", "true")


class Repacked(NamedTuple):
    file: io.BytesIO
    # By the sheet's name.
    sheets: dict[str, PartOutline]
    awaits_calculation: bool


def repack(data: bytes, limits: Limits) -> Repacked:
    """A workbook of only the parts that hold cells, each of which is within the limits.

    Raises TooLarge past a limit, and ValueError, KeyError or ExpatError for what no spreadsheet writes.
    """
    file = io.BytesIO()
    with ZipFile(io.BytesIO(data)) as source, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as target:
        if len(source.infolist()) > _MOST_PARTS:
            raise _over(f"{_MOST_PARTS:,} parts")
        parts = _PartCopier(source, target, limits, len(data))
        types = ElementTree.fromstring(parts.copy("[Content_Types].xml")).findall("{*}Override")
        paths = {one.attrib["ContentType"]: one.attrib["PartName"][1:] for one in reversed(types)}
        book = next((paths[kind] for kind in paths if kind.endswith(".main+xml")), "xl/workbook.xml")
        sheets = _sheet_paths(parts, book)
        strings = [path for kind, path in paths.items() if kind.endswith(".sharedStrings+xml")]
        for path in [*strings, *{_STYLES}.intersection(source.namelist()), *(path for _, path in sheets)]:
            parts.copy(path)
    outlines = {name: parts.outlines[path] for name, path in sheets}
    return Repacked(file, outlines, parts.outlines[book].awaits_calculation)


class _PartCopier:
    def __init__(self, source: ZipFile, target: ZipFile, limits: Limits, packed_size: int) -> None:
        self._source, self._target, self._limits = source, target, limits
        self._packed, self._unpacked = packed_size, 0
        self.outlines: dict[str, PartOutline] = {}

    def copy(self, path: str) -> bytes:
        """The part's XML, once it is measured and in the target."""
        part = self._source.getinfo(path)
        if path in self.outlines or part.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise ValueError("sheets share a part, or it is packed in an unusual way")
        self._count_unpacked(part.file_size)
        with self._source.open(part) as stream:
            xml = stream.read(part.file_size)
        self._limits.check_unread_rows(xml.count(b"</c></row>"))
        self.outlines[path] = _outline(xml)
        for strict, usual in _STRICT.items():
            xml = xml.replace(strict, usual)
        self._target.writestr(path, _number_formats_alone(xml) if path == _STYLES else xml)
        return xml

    def _count_unpacked(self, size: int) -> None:
        self._unpacked += size
        if self._unpacked > (most := self._limits.unpacked_bytes):
            raise _over(f"{most:,} bytes, unpacked")
        if self._unpacked > max(_TIGHTEST_PACKING * self._packed, _ALWAYS_ALLOWED):
            raise _over(f"{_TIGHTEST_PACKING} times its own size, unpacked")


def _sheet_paths(parts: _PartCopier, book: str) -> list[tuple[str, str]]:
    """The name and the part of each sheet that is no chart."""
    folder, name = posixpath.split(book)
    sheets = ElementTree.fromstring(parts.copy(book)).findall("{*}sheets/*")
    relationships = ElementTree.fromstring(parts.copy(posixpath.join(folder, "_rels", f"{name}.rels")))
    links = {one.get("Id"): one.attrib for one in relationships}
    found = []
    for sheet in sheets:
        # Old workbooks with macros list sheets that have no part.
        key = sheet.get(f"{{{_RELATIONSHIPS}}}id", sheet.get("id"))
        if key and "chartsheet" not in links[key]["Type"]:
            path = posixpath.normpath(posixpath.join("/", folder, links[key]["Target"]))
            found.append((sheet.attrib["name"], path[1:]))
    return found


def _outline(xml: bytes) -> PartOutline:
    outline, parser = PartOutline(), expat.ParserCreate("utf-8", " ")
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
