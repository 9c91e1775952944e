"""Opening the database, and the commands for its schema and its backups."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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


def open_database(url: str | None) -> "Database":
    """The database at this URL, with its schema brought up to date."""
    from nearcase.settings import Settings
    from nearcase.store.engine.database import Database
    from nearcase.store.engine.migration import upgrade

    database = Database(Settings.load(database=url).database)
    if database.is_new:
        # A mistyped path would otherwise look like a database that has lost everything.
        typer.echo(f"There was no database at {database.url.database}, so an empty one is made.", err=True)
    try:
        upgrade(database)
    except Exception:
        database.close()
        raise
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
