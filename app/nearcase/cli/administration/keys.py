"""nearcase keys"""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from nearcase.cli.options import DatabaseUrl, open_database
from nearcase.cli.terminal import print_rows
from nearcase.domain.access import Key, Role
from nearcase.domain.cases.times import parse_time
from nearcase.domain.errors import InvalidInput

app = typer.Typer(name="keys", help="Add, list and revoke API keys.")


@app.command()
def add(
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
    from nearcase.services.auth.keys import add_key

    with open_database(database) as opened:
        typer.echo(add_key(opened, role, site, label, _expiry(expires) if expires else None))


@app.command("list")
def list_(database: DatabaseUrl = None) -> None:
    """List the keys by their ids."""
    from nearcase.store.queries import snapshot

    with open_database(database) as opened:
        keys = [(key.caller, key) for key in snapshot.current(opened).keys_by_digest.values()]
    rows = [
        (caller.id, caller.role, caller.site, _status(key), key.created_at, key.expires_at, key.label)
        for caller, key in keys
    ]
    print_rows(("id", "role", "site", "status", "created", "expires", "label"), rows)


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(help="The key's id, or the key itself.")], database: DatabaseUrl = None
) -> None:
    """Stop a key from working, on every server, from the next request on."""
    from nearcase.services.auth.keys import revoke_key

    with open_database(database) as opened:
        typer.echo(f"Revoked {revoke_key(opened, key).caller.id}.")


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
