"""nearcase db"""

from pathlib import Path
from typing import Annotated

import typer

from nearcase.cli.options import DatabaseUrl, open_database

app = typer.Typer(name="db", help="Upgrade and back up the database.")


@app.command()
def upgrade(database: DatabaseUrl = None) -> None:
    """Create or upgrade the schema. Every other command does that too."""
    open_database(database).close()
    typer.echo("The schema is up to date.")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="A file that does not exist yet.")],
    database: DatabaseUrl = None,
) -> None:
    """Copy the database as it is, while servers run."""
    from nearcase.settings import Settings
    from nearcase.store.engine.backup import back_up

    back_up(Settings.load(database=database).database, file)
    typer.echo(f"Wrote {file}.")
