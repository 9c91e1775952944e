"""Registered bundles, and which version of each model is active."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from sqlalchemy import Connection, insert, select, update

from nearcase.features.models.tables import model_versions
from nearcase.features.sites import queries as site_queries
from nearcase.runtime.tables import models


@dataclass(frozen=True)
class ModelVersion:
    model: str
    version: str
    added_at: datetime
    active: bool


def add(connection: Connection, model: str, version: str, bundle: bytes, at: datetime) -> None:
    connection.execute(
        insert(model_versions).values(model=model, version=version, bundle=bundle, added_at=at)
    )


def activate(connection: Connection, model: str, version: str) -> None:
    if not connection.execute(
        update(models).where(models.c.name == model).values(active_version=version)
    ).rowcount:
        connection.execute(insert(models).values(name=model, active_version=version))
        site_queries.pair_with_models(connection)


def replace_bundle(connection: Connection, model: str, version: str, bundle: bytes, cards: list[str]) -> None:
    chosen = update(model_versions).filter_by(model=model, version=version)
    connection.execute(chosen.values(bundle=bundle, replaced_cards=cards))


@dataclass(frozen=True)
class CardRevisions:
    """The snapshot's part that tells a server when to read a bundle again."""

    # By model and version, the digests of the cards that it had before, if any.
    replaced: Mapping[tuple[str, str], Sequence[str]]

    @classmethod
    def load(cls, connection: Connection) -> Self:
        listed = select(*model_versions.c["model", "version", "replaced_cards"])
        return cls({(model, version): cards for model, version, cards in connection.execute(listed) if cards})


def bundle_of(connection: Connection, model: str, version: str) -> bytes:
    chosen = (model_versions.c.model == model) & (model_versions.c.version == version)
    return bytes(connection.execute(select(model_versions.c.bundle).where(chosen)).scalar_one())


def versions(connection: Connection) -> list[ModelVersion]:
    listed = (
        select(*model_versions.c["model", "version", "added_at"], models.c.active_version)
        .outerjoin_from(model_versions, models, models.c.name == model_versions.c.model)
        .order_by(model_versions.c.model, model_versions.c.added_at)
    )
    return [
        ModelVersion(row.model, row.version, row.added_at, row.version == row.active_version)
        for row in connection.execute(listed)
    ]


def set_retired(connection: Connection, model: str, at: datetime | None) -> None:
    connection.execute(update(models).filter_by(name=model).values(retired_at=at))
