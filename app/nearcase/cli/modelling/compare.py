"""nearcase compare"""

from typing import Annotated

import typer

from nearcase.cli.modelling.tables import (
    Encoding,
    Event,
    OutcomeColumn,
    SiteColumn,
    SpecFile,
    TableFile,
    read_training_table,
)
from nearcase.cli.terminal import progress_bar, say, say_columns, tell


def compare(
    table: TableFile,
    outcome: OutcomeColumn,
    spec: SpecFile = None,
    event: Event = None,
    site: SiteColumn = None,
    encoding: Encoding = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure and interval as JSON.")] = False,
) -> None:
    """Cross-validate our recipes and the usual alternatives on the same folds."""
    import orjson

    from nearcase.reports.comparison_table import comparison_table
    from nearcase.training.checks.duplicate_rows import join_copies
    from nearcase.training.checks.leakage import leakage_warnings
    from nearcase.training.validation.comparison import compare_models, contenders, has_xgboost

    labelled = read_training_table(table, outcome, spec, event, site, encoding)
    if not has_xgboost():
        say(
            'XGBoost is left out, since it is not installed. To add it: pip install "nearcase[compare]"',
            err=True,
        )
    cohort, copies = join_copies(labelled.cohort)
    with progress_bar("Comparing") as progress:
        comparison = compare_models(labelled.spec, cohort, contenders(labelled.spec), progress)
    tell((*leakage_warnings(labelled.spec, cohort), *copies))
    if as_json:
        typer.echo(orjson.dumps(comparison, option=orjson.OPT_INDENT_2))
        return
    say_columns(comparison_table(comparison))
    say("")
    say(f"{comparison.rows:,} rows in {comparison.folds} folds. Seconds are for one fold, on one core.")
    say('"Better" and "worse" mean that the 95% interval of the difference in squared error excludes 0.')
