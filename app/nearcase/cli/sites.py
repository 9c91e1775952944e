"""The commands that add sites, and say how their records are read."""

from typing import Annotated

import typer

from nearcase.cli.database import DatabaseUrl, open_database
from nearcase.cli.terminal import print_rows

site_commands = typer.Typer(name="sites", help="Add, list and configure sites.")


@site_commands.command("add")
def add_site(site: str, database: DatabaseUrl = None) -> None:
    """Add a site. `keys add` does that too."""
    from nearcase.services.auth import keys

    with open_database(database) as opened:
        typer.echo(f"Added {site}." if keys.add_site(opened, site) else f"{site} exists already.")


@site_commands.command("list")
def list_sites(database: DatabaseUrl = None) -> None:
    """List the sites."""
    from nearcase.store.queries import snapshot

    with open_database(database) as opened:
        rows = sorted((site.name, site.patient_id_system) for site in snapshot.current(opened).sites.values())
    print_rows(("site", "patient id system"), rows)


@site_commands.command("set")
def set_site(
    site: str,
    patient_id_system: Annotated[
        str,
        typer.Option(
            metavar="URI", help="The FHIR identifier system that names patients. Empty for Patient.id."
        ),
    ],
    database: DatabaseUrl = None,
) -> None:
    """Change a site's settings."""
    from nearcase.services.auth.keys import set_patient_id_system

    with open_database(database) as opened:
        set_patient_id_system(opened, site, patient_id_system or None)
    typer.echo(f"{site} names patients by {patient_id_system or 'Patient.id'}.")
