"""CSV files, xlsx files and data frames to rows of text, and back."""

from collections.abc import Sequence
from typing import NamedTuple

# A row's number, as a spreadsheet counts, and its cells.
Line = tuple[int, list[str]]
# The template's second sheet, which explains the first.
GUIDE_SHEET = "Guide"
ROWS_OF_A_SHEET = 1_048_576
# The text of a formula that has no result yet.
UNCALCULATED = "#UNCALCULATED!"


class SheetChoice(NamedTuple):
    """Which sheet of a workbook to read: the named one, or else the first with the most of these columns."""

    name: str | None = None
    columns: Sequence[str] = ()


ANY_SHEET = SheetChoice()
