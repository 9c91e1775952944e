"""Options and settings that several commands share."""

from typing import TYPE_CHECKING, Annotated

import typer

from nearcase.domain.limits import Limits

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


def table_limits() -> Limits:
    from nearcase.settings import Settings

    return Settings.load().limits


def open_database(url: str | None) -> "Database":
    """The database at this URL, with its schema brought up to date."""
    from nearcase.settings import Settings
    from nearcase.store.engine.database import Database
    from nearcase.store.engine.migration import upgrade

    database = Database(Settings.load(database=url).database)
    upgrade(database)
    return database
