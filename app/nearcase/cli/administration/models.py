"""nearcase models"""

from pathlib import Path
from typing import Annotated

import typer

from nearcase.cli.options import DatabaseUrl, open_database
from nearcase.cli.terminal import print_rows

app = typer.Typer(name="models", help="Add, list and activate model versions.")


@app.command()
def add(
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


@app.command("list")
def list_(database: DatabaseUrl = None) -> None:
    """List every version of every model."""
    from nearcase.services.models import registry

    with open_database(database) as opened:
        rows = [
            (one.model, one.version, one.added_at, one.active and "active")
            for one in registry.list_versions(opened)
        ]
    print_rows(("model", "version", "added", "status"), rows)


@app.command()
def activate(model: str, version: str, database: DatabaseUrl = None) -> None:
    """Serve this version from the next request on. Each site's rows carry over, or it is refused."""
    from nearcase.services.models import registry

    with open_database(database) as opened:
        registry.activate(opened, model, version)
    typer.echo(f"Activated {model} {version}.")
