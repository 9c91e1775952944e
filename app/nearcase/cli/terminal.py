"""Plain lines for the terminal. Nothing in them is read as markup."""

import sys
from collections.abc import Iterable, Sequence

import typer
from rich.cells import cell_len

from nearcase.domain.prediction import Notice


def say(line: str, err: bool = False) -> None:
    """A table's own text is part of many lines, and must not reach the terminal as control codes."""
    printable = "".join(letter if letter.isprintable() else " " for letter in line)
    # Windows writes to a pipe in a code page, which may lack a column's letters.
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    typer.echo(printable.encode(encoding, "backslashreplace").decode(encoding), err=err)


def tell(notices: Iterable[Notice]) -> None:
    for notice in notices:
        say(notice.message, err=True)


def say_columns(rows: Sequence[Sequence[str]]) -> None:
    """Aligned, but never wrapped or cut, so that a line can be searched for."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say(
            "  ".join(
                cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
            ).rstrip()
        )
