"""Lists that come a page at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from nearcase.domain.errors import InvalidInput, Problem

T = TypeVar("T")


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    next: str | None


def page_of(found: Sequence[T], size: int, cursor_after: Callable[[T], object]) -> Page[T]:
    """A page of `size` items. `found` holds one more if another page follows."""
    return Page(found[:size], str(cursor_after(found[size - 1])) if len(found) > size else None)


def bad_cursor() -> InvalidInput:
    return InvalidInput.of(
        Problem('not a cursor of this list. Pass the "next" of the page before.', "cursor")
    )


def position_in(cursor: str) -> int:
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 16):
        raise bad_cursor()
    return int(cursor)
