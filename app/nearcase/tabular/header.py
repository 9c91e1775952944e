"""Finding the header under a title."""

from collections.abc import Sequence

from nearcase.domain.errors import InvalidInput

HEADER_WINDOW = 50


def find_header(lines: Sequence[Sequence[str]]) -> int:
    if not lines:
        raise InvalidInput("The file is empty. A table needs a header and at least one row.")
    return 0
