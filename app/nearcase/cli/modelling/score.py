"""nearcase score"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from nearcase.cli.modelling.tables import Encoding, TableFile, open_table
from nearcase.cli.options import table_limits
from nearcase.cli.terminal import say, tell


def score(
    bundle: Annotated[
        Path, typer.Argument(metavar="BUNDLE", help="A file that `train` wrote.", show_default=False)
    ],
    table: TableFile,
    encoding: Encoding = None,
) -> None:
    """Score each row of a table, as CSV on standard output.

    A row that cannot be scored keeps its place, with an error, and the exit status is then 1.
    """
    from nearcase.bundle.archive import load_bundle
    from nearcase.bundle.site_model import SiteModel
    from nearcase.domain.cases.case import Case
    from nearcase.domain.reading import CaseReader
    from nearcase.tabular.cases import read_cases
    from nearcase.tabular.results import scored_rows, write_results

    model = SiteModel.fit(load_bundle(bundle.read_bytes()))
    spec, limits = model.bundle.spec, table_limits()
    read = read_cases(open_table(table, encoding, limits), CaseReader(spec, limits=limits))
    tell(read.warnings)
    results = scored_rows(spec, read, model.predict)
    sys.stdout.buffer.write(write_results(spec, results, with_patient_ids=read.patient_ids is not None))
    sys.stdout.flush()
    if refused := [row for row in read.rows if not isinstance(row, Case)]:
        say(
            f"{len(refused):,} of {len(results):,} rows could not be scored. The first: {refused[0].message}",
            err=True,
        )
        raise typer.Exit(1)
