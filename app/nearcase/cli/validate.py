"""The validate command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearcase.cli.tables import AsJson, Encoding, Prevalence, TableFile
from nearcase.cli.terminal import say, say_columns, tell
from nearcase.domain.errors import InvalidInput

if TYPE_CHECKING:
    from nearcase.evaluation.external_validation import ExternalValidation


def validate(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="The model to judge.", show_default=False)],
    table: TableFile,
    against: Annotated[
        Path | None, typer.Option(metavar="BUNDLE", help="Another model, to judge on the same rows.")
    ] = None,
    as_json: AsJson = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write one HTML page.")] = None,
    prevalence: Prevalence = None,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Accept rows that look reversed, one-sided or in another unit.")
    ] = False,
    encoding: Encoding = None,
) -> None:
    """Judge a model on a labelled table. Rows that it was trained on are left out."""
    import orjson

    from nearcase.bundle.archive import load_bundle
    from nearcase.onboarding.external.validation import validate_bundle
    from nearcase.reports.pages import validation_report
    from nearcase.settings import Settings
    from nearcase.tabular.files.from_disk import read_file

    if report:
        _check_may_write(report)
    model, settings = load_bundle(bundle.read_bytes()), Settings.load()
    validation = validate_bundle(
        model,
        read_file(table, encoding, settings.limits),
        load_bundle(against.read_bytes()) if against else None,
        prevalence=prevalence,
        confirm=confirm,
        zone=settings.time_zone,
        limits=settings.limits,
    )
    if as_json:
        options = orjson.OPT_INDENT_2 | orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
        typer.echo(orjson.dumps(validation, option=options))
        tell(validation.notes)
    else:
        _print(validation)
    if report:
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_bytes(validation_report(model, validation).encode())
        say(f"Report: {report}", err=True)


def _check_may_write(report: Path) -> None:
    """A slip of the keyboard must not put the page in the place of a table or a bundle."""
    if report.is_dir() or (report.exists() and report.stat().st_size and not _is_a_page(report)):
        raise InvalidInput(f"{report} exists and is no HTML page. Choose another --report.")


def _is_a_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(20).lower().startswith(b"<!doctype html")


def _print(validation: "ExternalValidation") -> None:
    from nearcase.reports.validation_tables import heading, text_tables

    for line in heading(validation):
        say(line)
    for rows in text_tables(validation):
        say("")
        say_columns(rows)
    say("")
    for note in validation.notes:
        say(note.message)
