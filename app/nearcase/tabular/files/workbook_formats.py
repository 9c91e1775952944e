"""Cells whose stored value is not what Excel shows, and which the workbook reader would therefore misread.

The identifier 000123 may be the number 123 in the format `000000`, 6.5% is stored as 0.065, and a
formula that no spreadsheet has calculated has no value at all. Each is rewritten as a cell of text.
"""

import re
from xml.parsers import expat

UNCALCULATED = "#UNCALCULATED!"
_BUILT_IN = {"9": "0%", "10": "0.00%"}
_ZERO_PADDED = re.compile("0{2,30}")
_PERCENTAGE = re.compile(r"[0#,.]+ ?%(;.*)?")
_NUMBER_CELL = re.compile(
    rb'<c (r="\w+") s="(\d+)"(?: t="n")?>(?:<f\b[^<]*(?:</f>)?)?<v>([-+.\deE]{1,40})</v>'
)
_UNCALCULATED_CELL = re.compile(rb'<c (r="\w+")(?: s="\d+")?><f\b[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?(?=</c>)')
_TEXT_CELL = b'<c %s t="str"><v>%s</v>'


class ShownFormats:
    def __init__(self, styles: bytes = b"<styleSheet/>") -> None:
        self._codes = {
            str(style).encode(): code
            for style, code in enumerate(_format_codes(styles))
            if _ZERO_PADDED.fullmatch(code) or _PERCENTAGE.fullmatch(code)
        }

    def applied_to(self, xml: bytes) -> bytes:
        if b"<f" in xml:
            xml = _UNCALCULATED_CELL.sub(lambda cell: _TEXT_CELL % (cell[1], UNCALCULATED.encode()), xml)
        return _NUMBER_CELL.sub(self._as_shown, xml) if self._codes else xml

    def _as_shown(self, cell: re.Match[bytes]) -> bytes:
        code, number = self._codes.get(cell[2], ""), float(cell[3])
        if "%" in code:
            return _TEXT_CELL % (cell[1], f"{100 * number:.14g}%".encode())
        if code and cell[3].isdigit():
            return _TEXT_CELL % (cell[1], cell[3].zfill(len(code)))
        return cell[0]


def _format_codes(styles: bytes) -> list[str]:
    """The number format of each cell style, in order."""
    codes, format_ids, section = dict(_BUILT_IN), [], ""

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal section
        if name in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
            section = name
        elif (section, name) == ("numFmts", "numFmt"):
            codes[attributes.get("numFmtId", "")] = attributes.get("formatCode", "")
        elif (section, name) == ("cellXfs", "xf"):
            format_ids.append(attributes.get("numFmtId", "0"))

    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler = start
    parser.Parse(styles, True)
    return [codes.get(format_id, "") for format_id in format_ids]
