"""The options and the reading that the commands which take a table share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearcase.cli.options import table_limits
from nearcase.cli.terminal import tell
from nearcase.domain.limits import Limits

if TYPE_CHECKING:
    from nearcase.tabular.files.table import Table
    from nearcase.training.from_table import TrainingTable

TableFile = Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV or xlsx file.", show_default=False)]
OutcomeColumn = Annotated[str, typer.Option("--outcome", metavar="COLUMN", help="The column to predict.")]
SpecFile = Annotated[
    Path | None,
    typer.Option(
        "--spec", metavar="FILE", help="The features, in TOML.", show_default="inferred from the table"
    ),
]
Event = Annotated[
    str | None, typer.Option("--event", metavar="VALUE", help="Which of two outcomes is the event.")
]
SiteColumn = Annotated[
    str | None, typer.Option("--site", metavar="COLUMN", help="The column of hospitals, which is no feature.")
]
Encoding = Annotated[
    str | None,
    typer.Option(
        "--encoding", metavar="NAME", help="Of a CSV file, such as gbk or cp1252.", show_default="detected"
    ),
]


def read_training_table(
    path: Path, outcome: str, spec: Path | None, event: str | None, site: str | None, encoding: str | None
) -> "TrainingTable":
    """The file's spec and samples. Says on standard error what was left out on the way."""
    from nearcase.training.from_table import training_table

    limits = table_limits()
    table = open_table(path, encoding, limits)
    return training_table(table, outcome, spec.read_bytes() if spec else None, event, site, limits, tell)


def open_table(path: Path, encoding: str | None, limits: Limits) -> "Table":
    from nearcase.tabular.files.table import read_table

    with path.open("rb") as file:
        # One byte past the limit is enough for the reader to refuse the file.
        return read_table(file.read(limits.table_bytes + 1), encoding, limits)
