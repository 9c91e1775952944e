"""Plain lines for the terminal. Nothing in them is read as markup."""

from collections.abc import Iterable, Sequence

import typer
from rich.cells import cell_len

from nearcase.domain.prediction import Notice


def say(line: str, err: bool = False) -> None:
    """A table's own text is part of many lines, and must not reach the terminal as control codes."""
    typer.echo("".join(letter if letter.isprintable() else " " for letter in line), err=err)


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
