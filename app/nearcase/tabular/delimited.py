"""Text files: commas, semicolons or tabs."""

import csv
import io
from collections.abc import Iterator

from nearcase.domain.limits import Limits


def read_delimited(
    data: bytes, encoding: str | None, limits: Limits
) -> tuple[Iterator[tuple[int, list[str]]], str]:
    return enumerate(csv.reader(io.StringIO(data.decode(encoding or "utf-8-sig"), newline="")), 1), ","
