"""Model versions, as an operator manages them from the command line while servers run."""

from datetime import UTC, datetime
from pathlib import Path

from nearcase.bundle.archive import load_bundle
from nearcase.bundle.bundle import Bundle
from nearcase.domain.errors import BadBundle, Conflict, InvalidInput, NotFound
from nearcase.domain.limits import check_name
from nearcase.services.models.library import Library
from nearcase.services.runtime.model_cache import fit_site_model
from nearcase.store.engine.database import Connection, Database
from nearcase.store.queries import audit, models, snapshot, summaries
from nearcase.store.queries.audit import Action
from nearcase.store.queries.models import ModelVersion
from nearcase.store.tables import Scope


def register(database: Database, file: Path, *, activate_if_new: bool) -> ModelVersion:
    """The file's version, stored unless it is known already. A model's first version becomes active."""
    data = file.read_bytes()
    try:
        bundle = load_bundle(data)
    except BadBundle as error:
        raise BadBundle(f"{file}: {error.message}") from None
    check_name("model", bundle.name)
    with database.changing() as connection:
        known = _versions_of(connection, bundle.name)
        if bundle.version not in known:
            models.add(connection, bundle.name, bundle.version, data, datetime.now(UTC))
            if activate_if_new or not known:
                _activate(database, connection, bundle)
        return _versions_of(connection, bundle.name)[bundle.version]


def activate(database: Database, model: str, version: str) -> None:
    with database.changing() as connection:
        if version not in _versions_of(connection, model):
            raise NotFound("No such model or version. `nearcase models list` shows them.")
        _activate(database, connection, Library(database).bundle(model, version))


def list_versions(database: Database) -> list[ModelVersion]:
    with database.reading() as connection:
        return models.versions(connection)


def check_active(database: Database) -> list[Bundle]:
    """Every active bundle. Raises BadBundle, so that no server starts with one that it cannot read."""
    library, bundles = Library(database), []
    for one in list_versions(database):
        try:
            bundles += [library.bundle(one.model, one.version)] if one.active else []
        except BadBundle as error:
            raise BadBundle(f'The stored version {one.version} of "{one.model}": {error.message}') from None
    return bundles


def _activate(database: Database, connection: Connection, bundle: Bundle) -> None:
    library = Library(database)
    for site in snapshot.load(connection).sites.values():
        scope = Scope(site.name, bundle.name)
        if state := site.memories.get(bundle.name):
            try:
                fit_site_model(library, scope, state.version, bundle)
            except InvalidInput as error:
                mend = "Roll that site's memory back, or train a version that takes its rows."
                raise Conflict(f"Not activated. {error.message} {mend}") from None
            summaries.queue_everyone(connection, scope)
        audit.by_operator(connection, site.name, Action.ACTIVATE_MODEL, bundle.version, bundle.name)
    models.activate(connection, bundle.name, bundle.version)


def _versions_of(connection: Connection, model: str) -> dict[str, ModelVersion]:
    return {one.version: one for one in models.versions(connection) if one.model == model}
