"""Model versions, as an operator manages them from the command line while servers run."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from nearcase.bundle.archive import load_bundle, read_manifest
from nearcase.bundle.bundle import Bundle
from nearcase.domain.errors import BadBundle, NotFound
from nearcase.domain.limits import check_name
from nearcase.services.models.activation import Activation, make_active
from nearcase.services.models.carry_over import Findings
from nearcase.services.models.library import Library
from nearcase.store.engine.database import Connection, Database
from nearcase.store.queries.access import audit
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.configuration import models
from nearcase.store.queries.configuration.models import ModelVersion
from nearcase.store.tables import as_json


@dataclass(frozen=True)
class Registered(ModelVersion):
    has_new_card: bool


def register(database: Database, file: Path, *, activate_if_new: bool, confirm: bool = False) -> Registered:
    """The file's version, stored unless it is known already. A model's first version becomes active.

    `activate_if_new` is for a server's start, which must never undo what an operator did since. So a version
    that is refused is not stored, and a card that has been replaced does not come back.
    """
    data = file.read_bytes()
    try:
        bundle = load_bundle(data)
    except BadBundle as error:
        raise BadBundle(f"{file}: {error.message}") from None
    check_name("model", bundle.name)
    with database.reading() as connection:
        known = _versions_of(connection, bundle.name)
    activation = None
    if activate_if_new and known and bundle.version not in known:
        activation = Activation(database, bundle, confirm=confirm)
        activation.raise_if_refused()
    has_new_card = False
    with database.changing() as connection:
        known = _versions_of(connection, bundle.name)
        if bundle.version in known:
            has_new_card = _update_card(connection, bundle, data, only_if_unseen=activate_if_new)
        else:
            models.add(connection, bundle.name, bundle.version, data, datetime.now(UTC))
            if not known:
                make_active(connection, bundle)
    if activation:
        activation.switch()
    with database.reading() as connection:
        return Registered(
            **vars(_versions_of(connection, bundle.name)[bundle.version]), has_new_card=has_new_card
        )


def activate(database: Database, model: str, version: str, *, confirm: bool = False) -> Findings:
    """What was checked and accepted. Raises Conflict if the version is refused."""
    activation = Activation(database, stored_bundle(database, model, version), confirm=confirm)
    activation.switch()
    return activation.findings()


def stored_bundle(database: Database, model: str, version: str) -> Bundle:
    if (model, version) not in {(one.model, one.version) for one in list_versions(database)}:
        raise NotFound("No such model or version. `nearcase models list` shows them.")
    return Library(database).bundle(model, version)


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


def _update_card(connection: Connection, bundle: Bundle, data: bytes, only_if_unseen: bool) -> bool:
    """Whether the known version took this file's card."""
    key = bundle.name, bundle.version
    stored, offered = (
        _card_digest(read_manifest(each).card) for each in (models.bundle_of(connection, *key), data)
    )
    replaced = models.replaced_cards(connection).get(key, [])
    if offered == stored or (only_if_unseen and offered in replaced):
        return False
    models.replace_bundle(connection, *key, data, [*replaced, stored])
    audit.at_every_site(connection, Action.UPDATE_CARD, bundle.version, bundle.name)
    return True


def _card_digest(card: Mapping[str, object]) -> str:
    return hashlib.sha256(as_json(card).encode()).hexdigest()


def _versions_of(connection: Connection, model: str) -> dict[str, ModelVersion]:
    return {one.version: one for one in models.versions(connection) if one.model == model}
