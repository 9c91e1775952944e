"""The lists of keys, sites and models."""

from collections.abc import Sequence
from datetime import datetime

from nearcase.cli.terminal import say_columns


def print_rows(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    say_columns([[_cell(value) for value in row] for row in (header, *rows)])


def _cell(value: object) -> str:
    return f"{value:%Y-%m-%dT%H:%MZ}" if isinstance(value, datetime) else str(value or "-")
