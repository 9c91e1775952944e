"""Finding a table's header under its title, and checking it."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from nearcase.domain.cases.values import PLAIN_NUMBER
from nearcase.domain.errors import InvalidInput, Problem, TooLarge
from nearcase.domain.matching import LONGEST_NAME, fold, shown
from nearcase.domain.spec.units import known_unit
from nearcase.tabular.files.text import ENCODING_ADVICE

# The header is among this many of the first rows that hold anything.
HEADER_WINDOW = 30
_NUMBER_OR_DATE = re.compile(r"[-+<>]?[.,]?\d[-+\d.,:/ eE%]*")
# Such as "nmol/mg", "in years" or "1=yes", but not "n/a" or "not done".
_UNIT_OR_LEGEND = re.compile(r"[^\W\d]{2}/|/[^\W\d]{2}|\d ?=|^in [a-z]|^(y/n|score|points)$", re.IGNORECASE)
# Four accents and signs in a row, or Chinese inside a Latin word.
_GARBLED = re.compile("[\x80-\u2122]{4}|[A-Za-z][\u4e00-\u9fff][a-z]")


def find_header(top: Sequence[Sequence[str]]) -> int:
    """The index of the header: the row with the most different words, before the numbers begin."""
    if not top:
        raise InvalidInput("The file is empty. A table needs a header and at least one row.")
    best = most_words = width = 0
    for index, cells in islice(enumerate(top), _comment_lines(top), None):
        numbers = set(_numbers(cells))
        # Past an empty column, the words in a patient's row are a note.
        is_annotated = most_words > 1 and _numbers(cells[:width]) and not any(cells[width : width + 1])
        own = cells[:width] if is_annotated else cells
        if (words := len({fold(cell) for cell in own if cell and cell not in numbers})) > most_words:
            best, most_words, width = index, words, _width(cells)
        if len(_numbers(cells)) > 2:
            break
    return best


def _comment_lines(top: Sequence[Sequence[str]]) -> int:
    """How many lines that start with # lie above the header. The header may start with one too."""
    count = next((index for index, cells in enumerate(top) if not "".join(cells[:1]).startswith("#")), 0)
    first, *below = top[count:]
    are_names = not _numbers(first) and (count > 1 or any(map(_numbers, below[:1])))
    return count if are_names else max(count - 1, 0)


def _width(cells: Sequence[str]) -> int:
    return max((position for position, cell in enumerate(cells, 1) if cell), default=0)


def column_names(cells: Sequence[str], row: int) -> tuple[str, ...]:
    """The header up to its last name. A column without one has an empty name."""
    if max(map(len, cells)) > LONGEST_NAME:
        raise TooLarge(f"A column's name in row {row} is over the limit of {LONGEST_NAME:,} characters.")
    names = tuple(" ".join(cell.split()) if fold(cell) else "" for cell in cells[: _width(cells)])
    numbers = _numbers(names)
    # A row with numbers and repeats is more likely a patient, whose values no message may show.
    is_patient = 10 * len(numbers) > len(names) and repeated_names(names)
    if is_patient or 2 * len(numbers) > sum(map(bool, names)):
        raise _no_header(row)
    return names


class RepeatedName(NamedTuple):
    name: str
    # The first two columns that have it, counted from 1.
    first: int
    second: int
    # Whether its columns hold measurements or identifiers, unlike a form's status or comments.
    holds_data: bool = False

    @property
    def problem(self) -> Problem:
        complaint = f"columns {self.first} and {self.second} have the same name. Rename or remove one."
        return Problem(complaint, shown(self.name))


def repeated_names(names: Sequence[str]) -> dict[str, RepeatedName]:
    """The names that several columns share, by their folded form."""
    positions: dict[str, int] = {}
    repeated: dict[str, RepeatedName] = {}
    for position, name in enumerate(names, 1):
        if name and (first := positions.setdefault(fold(name), position)) != position:
            repeated.setdefault(fold(name), RepeatedName(name, first, position))
    return repeated


def check_is_not_units(cells: Sequence[str], row: int, below: Sequence[Sequence[str]]) -> None:
    """Raises for a row of units. Refusing only that row would leave the others in the wrong units."""
    bare = [cell.strip("()[]（）") for cell in cells]
    # A single letter is more likely a sex or a yes than metres or years.
    units = [cell for cell in bare if known_unit(cell) and (len(cell) > 1 or cell in "%岁")]
    columns = zip(bare, zip(*below, strict=False), strict=False)
    over_numbers = {cell for cell, column in columns if 2 * len(_numbers(column)) > len(column)}
    phrases = [cell for cell in over_numbers if _UNIT_OR_LEGEND.search(cell)]
    # Such a row may also hold "0/1" or "1-4" over a code, but no value.
    if (units or len(phrases) > 1) and not any(PLAIN_NUMBER.fullmatch(c.replace(",", ".")) for c in cells):
        complaint = 'holds units. Move each into its header, as in "glucose (mmol/L)", and delete the row.'
        raise InvalidInput.of(Problem(complaint, row=row))


def check_is_not_garbled(names: Sequence[str]) -> None:
    """Raises for a name that no language spells so. Its column would be ignored, and its feature imputed."""
    if any(map(_GARBLED.search, names)):
        raise InvalidInput(f"The header does not read as words. {ENCODING_ADVICE}")


def is_number_or_date(cell: str) -> bool:
    return bool(_NUMBER_OR_DATE.fullmatch(cell))


def _numbers(cells: Sequence[str]) -> list[str]:
    return list(filter(is_number_or_date, cells))


def _no_header(row: int) -> InvalidInput:
    return InvalidInput.of(Problem("holds values, not names. Put a header row above it.", row=row))
