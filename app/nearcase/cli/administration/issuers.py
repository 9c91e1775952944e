"""nearcase issuers"""

from pathlib import Path
from typing import Annotated

import typer

from nearcase.cli.options import DatabaseUrl, open_database
from nearcase.cli.terminal import print_rows

app = typer.Typer(name="issuers", help="Add, list and remove the issuers whose JWTs may call CDS Hooks.")
IssuerName = Annotated[str, typer.Argument(help="Exactly the iss claim of its tokens.")]


@app.command()
def add(
    issuer: IssuerName,
    keys: Annotated[Path, typer.Argument(help="Its public keys: a JWK Set, or PEM.")],
    site: Annotated[str, typer.Option(help="The site that its tokens score for.")],
    database: DatabaseUrl = None,
) -> None:
    """Trust an issuer, or replace its keys."""
    from nearcase.services.auth.issuers import add_issuer

    key_file = keys.read_bytes()
    with open_database(database) as opened:
        count = add_issuer(opened, issuer, site, key_file)
    typer.echo(f"{site} trusts {issuer}, with {count} {'key' if count == 1 else 'keys'}.")


@app.command("list")
def list_(database: DatabaseUrl = None) -> None:
    """List the issuers, with the id or else the type of each key."""
    from nearcase.store.queries import snapshot

    with open_database(database) as opened:
        rows = [
            (name, issuer.site, ", ".join(key.get("kid", key["kty"]) for key in issuer.jwks["keys"]))
            for name, issuer in sorted(snapshot.current(opened).issuers.items())
        ]
    print_rows(("issuer", "site", "keys"), rows)


@app.command()
def remove(issuer: IssuerName, database: DatabaseUrl = None) -> None:
    """Stop an issuer's tokens from working, on every server, from the next request on."""
    from nearcase.services.auth.issuers import remove_issuer

    with open_database(database) as opened:
        remove_issuer(opened, issuer)
    typer.echo(f"Removed {issuer}.")
