"""Everything that a server caches, as it stood at one generation."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from sqlalchemy import select

from nearcase.domain.access import Grant, Issuer, Key, Provider
from nearcase.domain.scores.score import SiteTiers
from nearcase.domain.spec import TierCutoffs
from nearcase.domain.spec.site_terms import SiteTerms
from nearcase.store import tables
from nearcase.store.engine.database import (
    Connection,
    Database,
    read_generation,
)
from nearcase.store.queries.access import credentials, people
from nearcase.store.queries.configuration import models, sites


@dataclass(frozen=True)
class MemoryState:
    version: int
    revision: int


@dataclass(frozen=True)
class Site:
    name: str
    patient_id_system: str | None
    # Counted so that an erasure changes the site, and its requests under way run again.
    erasures: int
    # By model. One whose cut-offs the site has not set has no tiers here.
    memories: Mapping[str, MemoryState]
    tiers: Mapping[str, SiteTiers]
    merged_into: Mapping[str, str]
    terms: SiteTerms

    def filed_under(self, patient_id: str) -> str:
        return self.merged_into.get(patient_id, patient_id)

    def identifiers_of(self, patient_id: str) -> list[str]:
        kept = self.filed_under(patient_id)
        return [kept, *(merged for merged, into in self.merged_into.items() if into == kept)]


@dataclass(frozen=True)
class Snapshot:
    generation: int
    keys_by_digest: Mapping[str, Key]
    issuers: Mapping[str, Issuer]
    providers: Mapping[str, Provider]
    grants: Mapping[str, Grant]
    active_versions: Mapping[str, str]
    sites: Mapping[str, Site]
    # By model, the version that is about to be activated.
    next_versions: Mapping[str, str]
    # By model and version, how often its card has been replaced.
    card_revisions: Mapping[tuple[str, str], int]


def current(database: Database) -> Snapshot:
    with database.reading() as connection:
        return load(connection)


def load(connection: Connection) -> Snapshot:
    served = connection.execute(select(tables.models)).all()
    return Snapshot(
        read_generation(connection),
        credentials.keys_by_digest(connection),
        credentials.issuers_by_name(connection),
        people.providers_by_name(connection),
        people.grants_by_id(connection),
        {row.name: row.active_version for row in served},
        _sites(connection),
        {row.name: row.next_version for row in served if row.next_version},
        {version: len(cards) for version, cards in models.replaced_cards(connection).items()},
    )


def _sites(connection: Connection) -> dict[str, Site]:
    memories: defaultdict[str, dict[str, MemoryState]] = defaultdict(dict)
    for row in connection.execute(select(tables.site_models)):
        memories[row.site][row.model] = MemoryState(row.memory_version, row.memory_revision)
    merges: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for row in connection.execute(select(tables.merged_patients)):
        merges[row.site][row.patient_id] = row.into
    tiers: defaultdict[str, dict[str, SiteTiers]] = defaultdict(dict)
    # In order of version, so that the newest stay.
    for row in connection.execute(select(tables.tier_versions).order_by(tables.tier_versions.c.version)):
        tiers[row.site][row.model] = SiteTiers(row.version, TierCutoffs(row.low_below, row.high_above))
    return {
        row.name: Site(
            row.name,
            row.patient_id_system,
            row.erasures,
            memories[row.name],
            tiers[row.name],
            merges[row.name],
            sites.terms_of(row),
        )
        for row in connection.execute(select(tables.sites))
    }
