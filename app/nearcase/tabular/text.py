"""Bytes to text."""

from charset_normalizer import from_bytes

from nearcase.domain.errors import InvalidInput

_USUAL_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]


def decode(data: bytes, encoding: str | None = None) -> str:
    match = from_bytes(data, cp_isolation=[encoding] if encoding else _USUAL_ENCODINGS).best()
    if match is None:
        raise InvalidInput("The file is not text.")
    return str(match)
