"""A table from a path, which alone may be an SPSS, Stata, SAS or Parquet file.

Their libraries are native code, so a server never hands them an upload.
"""

from pathlib import Path
from zipfile import is_zipfile

from nearcase.domain.errors import InvalidInput
from nearcase.domain.limits import Limits
from nearcase.tabular.files import ANY_SHEET, SheetChoice
from nearcase.tabular.files.kinds import Package, package_of
from nearcase.tabular.files.table import Table, read_table


def read_file(
    path: Path, encoding: str | None = None, limits: Limits = Limits(), sheet: SheetChoice = ANY_SHEET
) -> Table:
    """The table in a file of any format, including those that only the commands read."""
    with path.open("rb") as file:
        # One byte past the limit is enough for the reader to refuse the file.
        data = file.read(limits.table_bytes + 1)
    if sheet.name and not is_zipfile(path):
        raise InvalidInput("Only an xlsx workbook has sheets. Leave --sheet out.")
    package = package_of(data)
    if package is None or len(data) > limits.table_bytes:
        return read_table(data, encoding, limits, sheet)
    try:
        if package is Package.PARQUET:
            from nearcase.tabular.files.parquet import read_parquet

            return read_parquet(data, limits)
        from nearcase.tabular.files.labelled import read_labelled

        return read_labelled(path, package, encoding, limits)
    except ModuleNotFoundError as error:
        raise InvalidInput(
            f"{package} files need {error.name}, which is not installed. "
            'To add it: pip install "nearcase[formats]"'
        ) from None
