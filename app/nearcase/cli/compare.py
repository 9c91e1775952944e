"""nearcase compare"""

from typing import TYPE_CHECKING, Annotated

import typer

from nearcase.cli.progress import progress_bar
from nearcase.cli.tables import Encoding, Event, OutcomeColumn, SiteColumn, SpecFile, TableFile, read_labelled
from nearcase.cli.terminal import say, say_columns, tell

if TYPE_CHECKING:
    from nearcase.evaluation.comparison import Comparison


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

    from nearcase.training.comparison import compare_models, contenders, has_xgboost
    from nearcase.training.copies import join_copies
    from nearcase.training.leakage import leakage_warnings

    labelled = read_labelled(table, outcome, spec, event, site, encoding)
    if not has_xgboost():
        say(
            'XGBoost is left out, since it is not installed. To add it: pip install "nearcase[compare]"',
            err=True,
        )
    cohort, copies = join_copies(labelled.cohort)
    with progress_bar("Comparing") as progress:
        comparison = compare_models(labelled.spec, cohort, contenders(labelled.spec.outcome.task), progress)
    tell((*leakage_warnings(labelled.spec, cohort), *copies))
    if as_json:
        typer.echo(orjson.dumps(comparison, option=orjson.OPT_INDENT_2))
    else:
        _print_table(comparison)


def _print_table(comparison: "Comparison") -> None:
    from nearcase.reports.measures import measures_of

    measures = measures_of(comparison.models[0].figures, brief=True)
    rows = [["Model", *(measure.short_label for measure in measures), "Seconds", "Against the baseline"]]
    for each in comparison.models:
        difference = each.error_difference
        verdict = (
            "better" if difference.high < 0 else "worse" if difference.low > 0 else "no clear difference"
        )
        figures = [measure.value(each.figures) for measure in measures]
        rows.append(
            [each.name, *figures, f"{each.seconds:.2f}", "" if each.name == comparison.baseline else verdict]
        )
    say_columns(rows)
    say("")
    say(f"{comparison.rows:,} rows in {comparison.folds} folds; seconds are for one fold.")
    say(f"The baseline is {comparison.baseline}, and the verdict is on squared error, with a 95% interval.")
