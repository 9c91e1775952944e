"""Bytes to text."""

from charset_normalizer import from_bytes

from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import listed

ENCODING_MEND = (
    "If it looks garbled, state the file's encoding, such as windows-1252 or gbk: "
    "with --encoding, or as the charset of the content type."
)
# Among all the encodings that the library knows, a short table is often taken for the wrong one.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]


def decode(data: bytes, encoding: str | None = None) -> str:
    match = from_bytes(data, cp_isolation=[encoding] if encoding else _USUAL_ENCODINGS).best()
    if match is None:
        tried = listed([encoding]) if encoding else "UTF-8, UTF-16, GBK or Windows-1252"
        raise InvalidInput(f"The file is not text in {tried}. Save it as UTF-8. {ENCODING_MEND}")
    return str(match).removeprefix("\ufeff")
