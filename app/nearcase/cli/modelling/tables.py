"""The options and the reading that the commands which take a table share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearcase.cli.options import table_limits
from nearcase.cli.terminal import tell
from nearcase.domain.errors import InvalidInput
from nearcase.domain.limits import Limits
from nearcase.domain.matching import fold
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Spec

if TYPE_CHECKING:
    from nearcase.domain.cases.cohort import Cohort
    from nearcase.tabular.files.table import Table
    from nearcase.tabular.rows import TableSamples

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


@dataclass(frozen=True)
class Labelled:
    spec: Spec
    table: "TableSamples"
    cohort: "Cohort"
    # These point to the written spec, so only a command that writes one shows them.
    proposals: tuple[Notice, ...]


def read_labelled(
    path: Path,
    outcome: str,
    spec_file: Path | None,
    event: str | None,
    site: str | None,
    encoding: str | None,
) -> Labelled:
    """Says on standard error what was left out on the way."""
    from nearcase.domain.cases.cohort import Cohort
    from nearcase.domain.reading import CaseReader
    from nearcase.specs.training_spec import spec_for
    from nearcase.tabular.cases import read_samples

    if site is not None and fold(site) == fold(outcome):
        raise InvalidInput("--site and --outcome name the same column. Give --site the column of hospitals.")
    limits = table_limits()
    table = open_table(path, encoding, limits)
    spec, notes = spec_for(table, outcome, spec_file.read_bytes() if spec_file else None, event, site)
    proposals = tuple(note for note in notes if note.code == "catalogue_match")
    tell(note for note in notes if note not in proposals)
    read = read_samples(table, CaseReader(spec, limits=limits), training=True, site=site)
    # Inference has already said why it left each column out.
    tell(warning for warning in read.warnings if spec_file or warning.code != "ignored_columns")
    return Labelled(spec, read, Cohort.of(spec, read.samples), proposals)


def open_table(path: Path, encoding: str | None, limits: Limits) -> "Table":
    from nearcase.tabular.files.table import read_table

    with path.open("rb") as file:
        # One byte past the limit is enough for the reader to refuse the file.
        return read_table(file.read(limits.table_bytes + 1), encoding, limits)
