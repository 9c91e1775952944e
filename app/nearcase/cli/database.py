"""Opening the database, and the commands for its schema and its models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nearcase.cli.terminal import print_rows

if TYPE_CHECKING:
    from nearcase.store.engine.database import Database

DatabaseUrl = Annotated[
    str | None,
    typer.Option(
        "--database",
        envvar="NEARCASE_DATABASE",
        metavar="URL",
        help="A SQLAlchemy URL.",
        show_default="a SQLite file in your data folder",
    ),
]
db_commands = typer.Typer(name="db", help="Upgrade and back up the database.")
model_commands = typer.Typer(name="models", help="Add, list and activate model versions.")


def open_database(url: str | None) -> "Database":
    """The database at this URL, with its schema brought up to date."""
    from nearcase.settings import Settings
    from nearcase.store.engine.database import Database
    from nearcase.store.engine.migration import upgrade

    database = Database(Settings.load(database=url).database)
    upgrade(database)
    return database


@db_commands.command("upgrade")
def upgrade_schema(database: DatabaseUrl = None) -> None:
    """Create or upgrade the schema. Every other command does that too."""
    open_database(database).close()
    typer.echo("The schema is up to date.")


@db_commands.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A file that does not exist yet.")],
    database: DatabaseUrl = None,
) -> None:
    """Copy the database as it is, while servers run."""
    from nearcase.settings import Settings
    from nearcase.store.engine.backup import back_up

    back_up(Settings.load(database=database).database, file)
    typer.echo(f"Wrote {file}.")


@model_commands.command("add")
def add_model(
    bundle: Path,
    activate: Annotated[bool, typer.Option("--activate", help="Also serve it at once.")] = False,
    database: DatabaseUrl = None,
) -> None:
    """Register a bundle. A model's first version is activated; a later one waits for `activate`."""
    from nearcase.services.models import registry

    with open_database(database) as opened:
        added = registry.register(opened, bundle, activate_if_new=False)
        if activate and not added.active:
            registry.activate(opened, added.model, added.version)
    how = f"Serve it with: nearcase models activate {added.model} {added.version}"
    typer.echo(
        f"Registered {added.model} {added.version}. {'It is active.' if activate or added.active else how}"
    )


@model_commands.command("list")
def list_models(database: DatabaseUrl = None) -> None:
    """List every version of every model."""
    from nearcase.services.models import registry

    with open_database(database) as opened:
        rows = [
            (one.model, one.version, one.added_at, one.active and "active")
            for one in registry.list_versions(opened)
        ]
    print_rows(("model", "version", "added", "status"), rows)


@model_commands.command()
def activate(model: str, version: str, database: DatabaseUrl = None) -> None:
    """Serve this version from the next request on. Each site's rows carry over, or it is refused."""
    from nearcase.services.models import registry

    with open_database(database) as opened:
        registry.activate(opened, model, version)
    typer.echo(f"Activated {model} {version}.")
