"""Sites, their settings and tier cut-offs, and the row that each has for each model."""

from dataclasses import asdict
from datetime import datetime

from sqlalchemy import Connection, exists, insert, literal, select, true, update

from nearcase.domain.scores.score import SiteTiers
from nearcase.domain.spec.site_terms import SiteTerms
from nearcase.runtime.database.schema import Scope
from nearcase.runtime.tables import models, site_models, sites, tier_versions


def add(connection: Connection, name: str) -> None:
    connection.execute(insert(sites).values(name=name, erasures=0))
    pair_with_models(connection)


def pair_with_models(connection: Connection) -> None:
    """Gives every site a row for every model, so that all later work only updates."""
    paired = exists().where(site_models.c.site == sites.c.name, site_models.c.model == models.c.name)
    counters = dict.fromkeys(("memory_version", "memory_revision"), literal(0))
    row = {"site": sites.c.name, "model": models.c.name, **counters}
    missing = select(*(value.label(name) for name, value in row.items())).join_from(sites, models, true())
    connection.execute(insert(site_models).from_select(list(row), missing.where(~paired)))


def set_patient_id_system(connection: Connection, name: str, system: str | None) -> None:
    connection.execute(update(sites).where(sites.c.name == name).values(patient_id_system=system))


def set_terms(connection: Connection, name: str, new: SiteTerms) -> None:
    connection.execute(update(sites).filter_by(name=name).values(terms=asdict(new)))


def add_tiers(connection: Connection, scope: Scope, tiers: SiteTiers, at: datetime, by: str) -> None:
    row = {**scope._asdict(), **asdict(tiers.cutoffs), "version": tiers.version}
    connection.execute(insert(tier_versions).values(**row, created_at=at, created_by=by))


def raise_routing_revision(connection: Connection, site: str) -> None:
    connection.execute(
        update(sites).filter_by(name=site).values(routing_revision=sites.c.routing_revision + 1)
    )


def set_watch(connection: Connection, scope: Scope, mode: str | None, since: datetime | None) -> None:
    connection.execute(
        update(site_models).where(scope.of(site_models)).values(watch=mode, watched_since=since)
    )
