"""Bytes to text."""

import re
from math import inf
from typing import NamedTuple

from charset_normalizer import from_bytes

from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import listed

ENCODING_ADVICE = (
    "If it is garbled, state the file's encoding, such as utf-8, gbk or windows-1252: "
    "with --encoding, or as the charset of the content type."
)
# GB2312 is the common part of GBK. The rest of GBK would also fit `Müller` and `µmol/L` in Windows-1252.
_USUAL_ENCODINGS = ["utf_8", "utf_16", "gb2312", "cp1252"]


class Decoded(NamedTuple):
    text: str
    # The encoding was not stated, and the bytes are not Unicode, which alone can be told for sure.
    is_guessed: bool


def decode(data: bytes, encoding: str | None = None) -> Decoded:
    """The file's text, in the stated encoding or in a usual one that fits all its bytes."""
    # The library ranks readings by how like prose a sample is, which makes Chinese of a UTF-8 table with
    # one odd sign in it. Without a sample, it goes by which encodings fit all the bytes.
    match = from_bytes(
        data,
        # The library knows no "utf-8-sig", and drops the mark anyway.
        cp_isolation=[re.sub("(?i)[-_]sig$", "", encoding)] if encoding else _USUAL_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=inf,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        tried = listed([encoding]) if encoding else "UTF-8, UTF-16, GB2312 or Windows-1252"
        raise InvalidInput(f"The file is not text in {tried}. Save it as UTF-8. {ENCODING_ADVICE}")
    return Decoded(str(match).removeprefix("\ufeff"), not encoding and not match.encoding.startswith("utf"))
