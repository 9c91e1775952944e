"""The `nearcase` command. Each command imports what it needs when it runs, which keeps --help quick."""

import sys

import typer

from nearcase.cli.administration import db, issuers, keys, models, sites
from nearcase.cli.modelling.compare import compare
from nearcase.cli.modelling.review import review
from nearcase.cli.modelling.score import score
from nearcase.cli.modelling.train import train
from nearcase.cli.serving.serve import serve
from nearcase.domain.errors import NearcaseError

app = typer.Typer(
    help="Calibrated clinical risk scores from a hospital's own small table.",
    no_args_is_help=True,
    add_completion=False,
    # A decorated traceback can print local variables, and those hold patients' data.
    pretty_exceptions_enable=False,
)
for command in (serve, train, score, compare, review):
    app.command()(command)
for group in (keys, issuers, sites, models, db):
    app.add_typer(group.app, no_args_is_help=True)


def main() -> None:
    try:
        app()
    except NearcaseError as error:
        listed = error.problems if len(error.problems) > 1 else ()
        sys.exit("\n  ".join([f"Error: {error.message}", *map(str, listed)]))
    except OSError as error:
        sys.exit(f"Error: {error}")
