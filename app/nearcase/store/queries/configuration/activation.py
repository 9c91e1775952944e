"""What an activation reads, and how it and the running servers wait for each other."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from nearcase.domain.cases.case import Value
from nearcase.store.engine.bulk import is_among
from nearcase.store.queries.access.audit import Action
from nearcase.store.tables import (
    Scope,
    audit,
    fitting_servers,
    is_published,
    models,
    outcomes,
    samples,
    scores,
)


class Mark(NamedTuple):
    """The latest published score and audit entry. Earlier ones may follow, unless commits are held back."""

    score: int
    entry: int


class Visit(NamedTuple):
    site: str
    version: str
    features: Mapping[str, Value]


@dataclass(frozen=True)
class Changes:
    """What a model's sites did between two marks."""

    score_ids: list[str]
    memories: set[str]
    outcomes: set[str]


def mark(connection: Connection) -> Mark:
    # A staged row may yet be cleared, and SQLite would then give its number to a later one.
    latest = (
        select(table.c.seq).where(is_published(table)).order_by(table.c.seq.desc()).limit(1)
        for table in (scores, audit)
    )
    return Mark(*(connection.scalar(each) or 0 for each in latest))


def visits_between(connection: Connection, model: str, after: int, last: int) -> list[Visit]:
    """The unretracted scores in a range of arrival."""
    # The model is checked here and not in SQL, so that both databases walk the primary key.
    found = select(*scores.c["site", "model", "receipt"]).where(
        scores.c.seq > after, scores.c.seq <= last, scores.c.retracted_at.is_(None)
    )
    return [
        Visit(site, receipt["version"], receipt["features"])
        for site, its_model, receipt in connection.execute(found)
        if its_model == model
    ]


def visits_by_id(connection: Connection, ids: Collection[str]) -> list[Visit]:
    found = select(*scores.c["site", "receipt"]).where(is_among(connection, scores.c.id, ids))
    return [
        Visit(site, receipt["version"], receipt["features"]) for site, receipt in connection.execute(found)
    ]


def samples_of(connection: Connection, scope: Scope) -> list[tuple[int, str, Mapping[str, Value], Value]]:
    """`added_in`, version, features and outcome, for the samples of every memory version and of none."""
    found = select(*samples.c["added_in", "model_version", "features", "outcome"]).where(scope.of(samples))
    return [tuple(row) for row in connection.execute(found)]


def outcome_counts(connection: Connection, scope: Scope) -> list[tuple[str, Value, int]]:
    """How often each version recorded each outcome."""
    kind = outcomes.c.model_version, outcomes.c.outcome
    counted = select(*kind, func.count()).join_from(outcomes, scores).group_by(*kind)
    standing = counted.where(scope.of(scores), scores.c.retracted_at.is_(None))
    return [(version, outcome, count) for version, outcome, count in connection.execute(standing)]


def changes_between(connection: Connection, model: str, earlier: Mark, later: Mark) -> Changes:
    """Read from the audit trail, which every write enters."""
    entries = select(*audit.c["site", "action", "detail"]).where(
        audit.c.seq > earlier.entry, audit.c.seq <= later.entry, audit.c.model == model
    )
    changes = Changes([], set(), set())
    for site, action, detail in connection.execute(entries):
        if action == Action.SCORE and detail:
            changes.score_ids.append(detail)
        elif action in (Action.ADD_SAMPLES, Action.ROLL_BACK):
            changes.memories.add(site)
        elif action == Action.RECORD_OUTCOME:
            changes.outcomes.add(site)
    return changes


def announce(connection: Connection, model: str, version: str) -> None:
    connection.execute(update(models).filter_by(name=model).values(next_version=version))


def withdraw(connection: Connection, model: str, version: str) -> None:
    connection.execute(update(models).filter_by(name=model, next_version=version).values(next_version=None))


def report_fitting(connection: Connection, server: str, sites_left: int) -> None:
    connection.execute(delete(fitting_servers).filter_by(server=server))
    if sites_left:
        connection.execute(insert(fitting_servers).values(server=server, sites_left=sites_left))


def sites_left_to_fit(connection: Connection) -> dict[str, int]:
    """By server, for those that are still at work."""
    return dict(connection.execute(select(*fitting_servers.c["server", "sites_left"])).all())
