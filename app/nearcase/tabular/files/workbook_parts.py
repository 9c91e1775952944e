"""Unpacking an xlsx file within the limits.

The workbook reader lays out the whole sheet in memory, and ends the process if it cannot. So it is
only ever given a fresh archive, of parts that were measured first.
"""

import io
import zlib
from xml.parsers.expat import ExpatError
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from nearcase.domain.errors import InvalidInput, TooLarge
from nearcase.domain.limits import Limits
from nearcase.tabular.files.workbook_formats import ShownFormats
from nearcase.tabular.files.workbook_survey import Survey

DAMAGED = "The file is damaged, or is not an xlsx workbook. Save it again as xlsx or CSV."
# A sheet's XML is several times the size of the same table as CSV.
_UNPACKED_PER_BYTE = 4
_SMALLEST_ALLOWANCE = 1_000_000
_MOST_PARTS = 2_000
_ENTRY_MARK = b"PK\x01\x02"


def repack(data: bytes, limits: Limits) -> bytes:
    allowance = max(_UNPACKED_PER_BYTE * limits.table_bytes, _SMALLEST_ALLOWANCE)
    if data.count(_ENTRY_MARK) > _MOST_PARTS:
        raise TooLarge(
            f"The workbook is over the limit of {_MOST_PARTS:,} parts. Copy the table to a new one."
        )
    survey, formats, packed = Survey(limits, allowance), ShownFormats(), io.BytesIO()
    try:
        with (
            ZipFile(io.BytesIO(data)) as source,
            ZipFile(packed, "w", ZIP_DEFLATED, compresslevel=1) as target,
        ):
            for part in _parts(source, allowance):
                with source.open(part) as stream:
                    xml = stream.read(part.file_size)
                survey.measure(xml)
                if part.filename.lower().endswith("/styles.xml"):
                    formats = ShownFormats(xml)
                target.writestr(part.filename, formats.applied_to(xml))
    except (BadZipFile, ExpatError, zlib.error, EOFError, ValueError, RuntimeError, OverflowError):
        raise InvalidInput(DAMAGED) from None
    survey.check_shared_text()
    return packed.getvalue()


def _parts(source: ZipFile, allowance: int) -> list[ZipInfo]:
    """The parts that cells come from, with the styles first."""
    parts = {part.filename: part for part in source.infolist() if _is_needed(part.filename.lower())}.values()
    if sum(part.file_size for part in parts) > allowance:
        raise TooLarge(
            f"The workbook unpacks to over the limit of {allowance:,} bytes. Split it, or send CSV."
        )
    if any(part.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for part in parts):
        raise InvalidInput(DAMAGED)
    return sorted(parts, key=lambda part: not part.filename.lower().endswith("/styles.xml"))


def _is_needed(name: str) -> bool:
    is_decoration = name.startswith(("xl/theme", "xl/drawings", "xl/charts/", "xl/pivot", "xl/calcchain"))
    return name.startswith(("xl/", "_rels/")) and name.endswith((".xml", ".rels")) and not is_decoration
