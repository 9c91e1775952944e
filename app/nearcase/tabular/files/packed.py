"""The rows of a wide table, in about as much memory as its file takes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from nearcase.domain.errors import InvalidInput

_ROWS_IN_A_BLOCK = 200
_BETWEEN = "\0"


class PackedRows(Sequence[tuple[str, ...]]):
    """Keeps each column of a block of rows as one text, which is cut only when that column is asked for."""

    def __init__(self, rows: Iterable[Sequence[str]]) -> None:
        self._blocks: list[list[str]] = []
        self._count = 0
        unread = iter(rows)
        while block := list(islice(unread, _ROWS_IN_A_BLOCK)):
            columns = list(map(_BETWEEN.join, zip(*block, strict=True)))
            if any(text.count(_BETWEEN) >= len(block) for text in columns):
                raise InvalidInput("A cell holds a NUL character. Remove it.")
            self._blocks.append(columns)
            self._count += len(block)
        self._unpacked: tuple[int, list[tuple[str, ...]]] = -1, []

    def column(self, position: int) -> list[str]:
        """The cells of one column, one for each row."""
        return [cell for block in self._blocks for cell in block[position].split(_BETWEEN)]

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return chain.from_iterable(map(self._block, range(len(self._blocks))))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(chosen := range(self._count)[index], range):
            return [self[at] for at in chosen]
        block, row = divmod(chosen, _ROWS_IN_A_BLOCK)
        return self._block(block)[row]

    def _block(self, number: int) -> list[tuple[str, ...]]:
        if self._unpacked[0] != number:
            columns = (text.split(_BETWEEN) for text in self._blocks[number])
            self._unpacked = number, list(zip(*columns, strict=True))
        return self._unpacked[1]
