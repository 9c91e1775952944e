"""The limit on a table's rows."""

from nearcase.domain.errors import TooLarge
from nearcase.domain.limits import Limits

# So few rows are read quickly, and then counted exactly.
_WORTH_A_SHORTCUT = 20_000


def check_rows(count: int, limits: Limits) -> None:
    if count > limits.table_rows:
        raise TooLarge(f"The table is over the limit of {limits.table_rows:,} rows. Split it.")


def check_unread_rows(filled_lines: int, limits: Limits) -> None:
    """Raises for a long file before it is read. The count takes in the header and any title."""
    if filled_lines > _WORTH_A_SHORTCUT:
        check_rows(filled_lines - 1, limits)
