"""Each site's samples. A sample is stored once, and a memory version is a set of them."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum
from itertools import pairwise, zip_longest
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    delete,
    exists,
    func,
    insert,
    literal,
    select,
    update,
)

from nearcase.domain.cases.case import Case, Sample
from nearcase.store.engine.bulk import BulkInsert, Rows, is_among
from nearcase.store.queries import summaries
from nearcase.store.tables import (
    Scope,
    as_json,
    memory_members,
    memory_versions,
    samples,
    scores,
    site_models,
)

# The `added_in` of a sample that waits for its horizon. Version 0 has no members, so no model sees it.
WAITING = 0
_PLACE = ("site", "model", "added_in", "model_version")
_INSERT = BulkInsert(
    samples,
    (*_PLACE, "patient_id", "observed_at", "features", "outcome", "days", "score_id", "sent_as", "origin"),
)


class VersionKind(StrEnum):
    UPLOAD = "upload"
    # An upload that took the place of remembered rows.
    CORRECTION = "correction"
    CORRECTED_OUTCOMES = "corrected_outcomes"
    RETRACTION = "retraction"
    REMOVAL = "removal"


@dataclass(frozen=True)
class MemoryVersion:
    version: int
    parent: int
    restandardise: bool
    prevalence: float | None
    verdict: str | None
    created_at: datetime
    created_by: str
    kind: VersionKind = VersionKind.UPLOAD
    # Whether a steward confirmed it over a warning.
    confirmed: bool = False


@dataclass(frozen=True, slots=True)
class StoredSample:
    id: int
    added_in: int
    model_version: str
    sample: Sample


def rows_of(
    scope: Scope, version: int, model_version: str, new: Sequence[Sample], origins: Sequence[int | None] = ()
) -> Rows:
    place = (scope.site, scope.model, version, model_version)
    return [(*place, *_columns_of(sample), origin) for sample, origin in zip_longest(new, origins)]


def _columns_of(sample: Sample) -> tuple[object, ...]:
    case = sample.case
    values = as_json(case.features), as_json(sample.outcome)
    return case.patient_id, case.observed_at, *values, sample.days, sample.score_id, sample.sent_as


def add_version(
    connection: Connection, scope: Scope, version: MemoryVersion, rows: Rows, replaced: Collection[int]
) -> None:
    """Stores the parent's samples, less those replaced and plus these rows, and makes that version active."""
    connection.execute(insert(memory_versions).values(**asdict(scope), **asdict(version)))
    _INSERT.run(connection, rows)
    members = select(samples.c.id, literal(version.version))
    inherited = members.join(memory_members).where(
        _in_version(scope, version.parent), ~is_among(connection, samples.c.id, replaced)
    )
    added = members.where(scope.of(samples), samples.c.added_in == version.version)
    connection.execute(
        insert(memory_members).from_select(("sample_id", "version"), inherited.union_all(added))
    )
    activate(connection, scope, version.version)


def activate(connection: Connection, scope: Scope, version: int) -> None:
    connection.execute(update(site_models).where(scope.of(site_models)).values(memory_version=version))
    outdate(connection, scope)


def outdate(connection: Connection, scope: Scope) -> None:
    """Makes servers fit the site's model again, and rebuild its worklist."""
    revised = update(site_models).values(memory_revision=site_models.c.memory_revision + 1)
    connection.execute(revised.where(scope.of(site_models)))
    summaries.rebuild(connection, scope.model, scope.site)


def active_version(connection: Connection, scope: Scope) -> int:
    return int(
        connection.execute(select(site_models.c.memory_version).where(scope.of(site_models))).scalar_one()
    )


def versions(connection: Connection, scope: Scope) -> dict[int, MemoryVersion]:
    columns = [column for column in memory_versions.c if column.name not in ("site", "model")]
    listed = select(*columns).where(scope.of(memory_versions)).order_by(memory_versions.c.version)
    return {row.version: MemoryVersion(**row._asdict()) for row in connection.execute(listed)}


def sizes(connection: Connection, scope: Scope) -> dict[int, int]:
    counted = select(memory_members.c.version, func.count()).join(samples).where(scope.of(samples))
    return dict(connection.execute(counted.group_by(memory_members.c.version)).all())


def samples_in(connection: Connection, scope: Scope, version: int) -> list[StoredSample]:
    """A memory version's samples, oldest first, which is the order that a site's model is fitted in."""
    found = select(samples).join(memory_members).where(_in_version(scope, version)).order_by(samples.c.id)
    return _stored(connection, found)


def page(connection: Connection, scope: Scope, version: int, after: int, size: int) -> list[StoredSample]:
    """Up to `size` samples of the version or that wait, from after the one with the id `after`."""
    is_member = exists().where(
        memory_members.c.sample_id == samples.c.id, memory_members.c.version == version
    )
    found = select(samples).where(scope.of(samples), samples.c.id > after, is_member | _waits(scope))
    return _stored(connection, found.order_by(samples.c.id).limit(size))


def made_from(connection: Connection, scope: Scope, version: int, score_ids: Collection[str]) -> set[int]:
    """The ids of the version's samples that were made from these scores."""
    held = select(samples.c.id).join(memory_members).where(_in_version(scope, version))
    return set(connection.scalars(held.where(is_among(connection, samples.c.score_id, score_ids))))


def any_retracted(connection: Connection, score_ids: Collection[str]) -> bool:
    retracted = exists().where(
        is_among(connection, scores.c.id, score_ids), scores.c.retracted_at.is_not(None)
    )
    return bool(score_ids and connection.scalar(select(retracted)))


def overruled(connection: Connection, scope: Scope, version: int) -> dict[str, datetime]:
    """By score, when a steward removed its sample or uploaded over it, on the way to this version."""
    known, line = versions(connection, scope), [version]
    while line[-1]:
        line.append(known[line[-1]].parent)
    by_hand = VersionKind.REMOVAL, VersionKind.CORRECTION
    ends = {
        parent: known[child].created_at for child, parent in pairwise(line) if known[child].kind in by_hand
    }
    if not ends:
        return {}
    last_held = (
        select(samples.c.score_id, func.max(memory_members.c.version))
        .join(memory_members)
        .where(
            scope.of(samples),
            samples.c.score_id.is_not(None),
            is_among(connection, memory_members.c.version, line),
        )
        .group_by(samples.c.score_id)
    )
    return {score_id: ends[last] for score_id, last in connection.execute(last_held) if last in ends}


def filed_under(
    connection: Connection, scope: Scope, version: int, ids: Collection[int]
) -> dict[int, str | None]:
    """The patient of each of these samples that the version still holds."""
    held = select(samples.c.id, samples.c.patient_id).join(memory_members)
    chosen = held.where(_in_version(scope, version), is_among(connection, samples.c.id, ids))
    return dict(connection.execute(chosen).all())


def waiting(connection: Connection, scope: Scope) -> list[StoredSample]:
    return _stored(connection, select(samples).where(_waits(scope)).order_by(samples.c.id))


def change_waiting(connection: Connection, scope: Scope, rows: Rows, released: Collection[int]) -> None:
    # In this order, SQLite does not give a new row the id of one that is deleted.
    _INSERT.run(connection, rows)
    connection.execute(delete(samples).where(_waits(scope), is_among(connection, samples.c.id, released)))


def _waits(scope: Scope) -> ColumnElement[bool]:
    return scope.of(samples) & (samples.c.added_in == WAITING)


def _stored(connection: Connection, found: Select[Any]) -> list[StoredSample]:
    return [
        StoredSample(
            row.id,
            row.added_in,
            row.model_version,
            Sample(
                Case(row.features, {}, row.patient_id, row.observed_at),
                row.outcome,
                row.days,
                row.score_id,
                row.sent_as,
            ),
        )
        for row in connection.execute(found)
    ]


def _in_version(scope: Scope, version: int) -> ColumnElement[bool]:
    return scope.of(samples) & (memory_members.c.version == version)
