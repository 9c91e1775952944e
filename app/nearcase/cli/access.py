"""The commands that say who may call: keys and issuers."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from nearcase.cli.database import DatabaseUrl, operate, read_snapshot
from nearcase.cli.terminal import print_rows
from nearcase.domain.access import Key, Role
from nearcase.domain.cases.times import parse_time
from nearcase.domain.errors import InvalidInput

key_commands = typer.Typer(name="keys", help="Add, list and revoke API keys.")
issuer_commands = typer.Typer(
    name="issuers", help="Add, list and remove the issuers whose JWTs may call CDS Hooks."
)
IssuerName = Annotated[str, typer.Argument(help="Exactly the iss claim of its tokens.")]


@key_commands.command("add")
def add_key(
    role: Annotated[
        Role, typer.Option(help="A steward may do all that a scorer may. An admin reads metrics.")
    ],
    site: Annotated[str | None, typer.Option(help="Created if it is new. An admin key has none.")] = None,
    label: Annotated[str, typer.Option(help="Who or what holds the key.")] = "",
    expires: Annotated[
        str | None, typer.Option(help="A number of days such as 90d, a date, or a time (UTC unless it says).")
    ] = None,
    database: DatabaseUrl = None,
) -> None:
    """Print a new key. It is shown only this once."""
    from nearcase.features.access import keys

    typer.echo(operate(database, keys.add_key, role, site, label, _expiry(expires) if expires else None))


@key_commands.command("list")
def list_keys(database: DatabaseUrl = None) -> None:
    """List the keys by their ids."""
    from nearcase.features.access.queries import Credentials

    keys = [(key.caller, key) for key in read_snapshot(database)[Credentials].keys_by_digest.values()]
    rows = [
        (caller.id, caller.role, caller.site, _status(key), key.created_at, key.expires_at, key.label)
        for caller, key in keys
    ]
    print_rows(("id", "role", "site", "status", "created", "expires", "label"), rows)


@key_commands.command()
def revoke(
    key: Annotated[str, typer.Argument(help="The key's id, or the key itself.")], database: DatabaseUrl = None
) -> None:
    """Stop a key from working, on every server, from the next request on."""
    from nearcase.features.access.keys import revoke_key

    typer.echo(f"Revoked {operate(database, revoke_key, key).caller.id}.")


def _expiry(text: str) -> datetime:
    days = text.removesuffix("d")
    if days != text and days.isdecimal() and len(days) < 6:
        return datetime.now(UTC) + timedelta(days=int(days))
    if moment := parse_time(text):
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise InvalidInput("--expires takes a number of days such as 90d, or a date such as 2030-01-31.")


def _status(key: Key) -> str:
    if key.revoked_at:
        return "revoked"
    return "active" if key.works_at(datetime.now(UTC)) else "expired"


@issuer_commands.command("add")
def add_issuer(
    issuer: IssuerName,
    keys: Annotated[Path, typer.Argument(help="Its public keys: a JWK Set, or PEM.")],
    site: Annotated[str, typer.Option(help="The site that its tokens score for.")],
    tenant: Annotated[
        str | None, typer.Option(help="Only tokens with this tenant claim. Add the issuer once for each.")
    ] = None,
    database: DatabaseUrl = None,
) -> None:
    """Trust an issuer, or replace its keys."""
    from nearcase.features.access import issuers

    key_file = keys.read_bytes()
    count = operate(database, issuers.add_issuer, issuer, site, key_file, tenant)
    whose = f"the tenant {tenant} of " if tenant else ""
    typer.echo(f"{site} trusts {whose}{issuer}, with {count} {'key' if count == 1 else 'keys'}.")


@issuer_commands.command("list")
def list_issuers(database: DatabaseUrl = None) -> None:
    """List the issuers, with the id or else the type of each key."""
    from nearcase.features.access.queries import Credentials

    rows = [
        (name, site, ", ".join(key.get("kid", key["kty"]) for key in issuer.jwks["keys"]), tenant)
        for name, issuer in sorted(read_snapshot(database)[Credentials].issuers.items())
        for tenant, site in issuer.sites.items()
    ]
    print_rows(("issuer", "site", "keys", "tenant"), rows)


@issuer_commands.command()
def remove(
    issuer: IssuerName,
    tenant: Annotated[str | None, typer.Option(help="Only this one of its tenants.")] = None,
    database: DatabaseUrl = None,
) -> None:
    """Stop an issuer's tokens from working, on every server, from the next request on."""
    from nearcase.features.access.issuers import remove_issuer

    operate(database, remove_issuer, issuer, tenant)
    typer.echo(f"Removed the tenant {tenant} of {issuer}." if tenant else f"Removed {issuer}.")
