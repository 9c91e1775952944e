"""Finding a table's header under its title, and checking it."""

import re
from collections.abc import Sequence

from nearcase.domain.errors import InvalidInput, Problem, TooLarge
from nearcase.domain.matching import LONGEST_NAME, fold, shown
from nearcase.domain.spec.units import known_unit
from nearcase.tabular.files.text import ENCODING_MEND

# The header is among this many of the first rows that hold anything.
HEADER_WINDOW = 30
_NUMBER_OR_DATE = re.compile(r"[-+<>]?[.,]?\d[-+\d.,:/ eE%]*")
# Four accents and signs in a row, or Chinese inside a Latin word.
_GARBLED = re.compile("[\x80-\u2122]{4}|[A-Za-z][\u4e00-\u9fff][a-z]")


def find_header(top: Sequence[Sequence[str]]) -> int:
    """The index of the header: the row with the most different words, before the numbers begin."""
    if not top:
        raise InvalidInput("The file is empty. A table needs a header and at least one row.")
    words = []
    for cells in top:
        numbers = _numbers(cells)
        words.append(len({fold(cell) for cell in cells if cell and cell not in numbers}))
        if len(numbers) > 2:
            break
    return words.index(max(words))


def column_names(cells: Sequence[str], row: int) -> tuple[str, ...]:
    """The header up to its last name. A column without one has an empty name."""
    width = max(position for position, cell in enumerate(cells, 1) if cell)
    if max(map(len, cells)) > LONGEST_NAME:
        raise TooLarge(f"A column's name in row {row} is over the limit of {LONGEST_NAME:,} characters.")
    names = tuple(" ".join(cell.split()) if fold(cell) else "" for cell in cells[:width])
    numbers = _numbers(names)
    if 2 * len(numbers) > sum(map(bool, names)):
        raise _no_header(row)
    positions: dict[str, int] = {}
    for position, name in enumerate(names, 1):
        if name and (first := positions.setdefault(fold(name), position)) != position:
            complaint = f"columns {first} and {position} have the same name. Rename or remove one."
            # A row with numbers in it is more likely a patient, whose values no message may show.
            raise _no_header(row) if numbers else InvalidInput.of(Problem(complaint, shown(name), row))
    return names


def check_is_not_units(cells: Sequence[str], row: int) -> None:
    """Raises for a row of units. Refusing only that row would leave the others in the wrong units."""
    bare = (cell.strip("()[]（）") for cell in cells)
    # A single letter is more likely a sex or a yes than metres or years.
    units = [cell for cell in bare if known_unit(cell) and (len(cell) > 1 or cell in "%岁")]
    if units and not _numbers(cells):
        complaint = 'holds units. Move each into its header, as in "glucose (mmol/L)", and delete the row.'
        raise InvalidInput.of(Problem(complaint, row=row))


def check_is_not_garbled(names: Sequence[str]) -> None:
    """Raises for a name that no language spells so. Its column would be ignored, and its feature imputed."""
    if any(map(_GARBLED.search, names)):
        raise InvalidInput(f"The header does not read as words. {ENCODING_MEND}")


def _numbers(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if _NUMBER_OR_DATE.fullmatch(cell)]


def _no_header(row: int) -> InvalidInput:
    return InvalidInput.of(Problem("holds values, not names. Put a header row above it.", row=row))
