"""How large an input may be, and what a model or a site may be called."""

import re
from dataclasses import dataclass

from nearcase.domain.errors import InvalidInput, TooLarge

# Names appear in URLs and logs.
_NAME = re.compile(r"\w[\w.-]{0,63}")
# So few rows are read quickly, and then counted exactly.
_WORTH_A_SHORTCUT = 20_000


@dataclass(frozen=True)
class Limits:
    case_bytes: int = 64_000
    table_bytes: int = 50_000_000
    table_rows: int = 200_000
    table_columns: int = 5_000
    fhir_bytes: int = 10_000_000
    batch_cases: int = 10_000
    json_depth: int = 64
    identifier_length: int = 128

    @property
    def unpacked_bytes(self) -> int:
        """For a packed file. A sheet's XML is several times the size of the same table as CSV."""
        return max(4 * self.table_bytes, 1_000_000)

    @property
    def table_cells(self) -> int:
        """For a packed file, in which empty cells take next to no room."""
        return self.unpacked_bytes // 20

    @property
    def json_values(self) -> int:
        """For a FHIR record. Real ones spend over 20 bytes on a value."""
        return self.fhir_bytes // 10

    def check_shape(self, rows: int, columns: int) -> None:
        self.check_rows(rows)
        if columns > self.table_columns:
            raise TooLarge(f"The table is over the limit of {self.table_columns:,} columns.")
        self.check_cells(rows * columns)

    def check_cells(self, count: int) -> None:
        if count > self.table_cells:
            raise TooLarge(f"The table is over the limit of {self.table_cells:,} cells. Split it.")

    def check_rows(self, count: int) -> None:
        if count > self.table_rows:
            raise TooLarge(f"The table is over the limit of {self.table_rows:,} rows. Split it.")

    def check_unread_rows(self, filled_lines: int) -> None:
        """Raises for a long file before it is read. The count takes in the header and any title."""
        if filled_lines > _WORTH_A_SHORTCUT:
            self.check_rows(filled_lines - 1)


def check_name(kind: str, name: str) -> str:
    """The name, if a model or a site may have it. Raises InvalidInput otherwise."""
    if not _NAME.fullmatch(name):
        raise InvalidInput(
            f"A {kind}'s name has 1 to 64 letters, digits, dots, dashes or underscores, "
            "and does not start with a dot or a dash."
        )
    return name
