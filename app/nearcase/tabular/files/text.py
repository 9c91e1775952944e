"""Bytes to text."""

import re
from dataclasses import dataclass
from math import inf

from charset_normalizer import from_bytes

from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import listed

ENCODING_MEND = (
    "If it is garbled, state the file's encoding, such as utf-8, gbk or windows-1252: "
    "with --encoding, or as the charset of the content type."
)
# Among all the encodings that the library knows, a short table is often taken for the wrong one.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
# Two Chinese characters take four such bytes, and no Western word has that many accents in a row.
_CHINESE_WORD = re.compile(rb"[\xa1-\xfe]{4}")


@dataclass(frozen=True)
class Decoded:
    text: str
    # Another encoding fits the file at least as well.
    is_doubtful: bool


def decode(data: bytes, encoding: str | None = None) -> Decoded:
    # The library drops and ranks readings by how like prose they are, and a table is not prose: left to
    # itself it makes GBK of a UTF-8 table with one odd sign in it.
    usual = _USUAL_ENCODINGS[:-1] if _CHINESE_WORD.search(data) else _USUAL_ENCODINGS
    matches = from_bytes(data, cp_isolation=[encoding] if encoding else usual, threshold=inf)
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    if match is None:
        tried = listed([encoding]) if encoding else "UTF-8, UTF-16, GBK or Windows-1252"
        raise InvalidInput(f"The file is not text in {tried}. Save it as UTF-8. {ENCODING_MEND}")
    is_doubtful = match is not matches.best() or (match.encoding == "cp1252" and len(matches) > 1)
    return Decoded(str(match).removeprefix("\ufeff"), is_doubtful)
