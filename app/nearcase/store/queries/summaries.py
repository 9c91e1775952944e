"""The worklist's row for each patient, and the queue of those that are out of date."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, Select, Table, delete, exists, func, select, update

from nearcase.domain.scores.prediction import Interval
from nearcase.domain.scores.trend import Course
from nearcase.store.engine.bulk import BulkInsert, is_among
from nearcase.store.tables import Scope, as_json, site_models, summaries
from nearcase.store.tables import pending_summaries as pending

QUEUE = BulkInsert(pending, ("site", "model", "patient_id"))
_INSERT = BulkInsert(summaries, ("site", "model", "patient_id", "risk_rank", "rise_rank", "summary"))
_UNRANKED = 1e300
_BEFORE_EVERYONE = ""


class Ranking(StrEnum):
    RISK = "risk"
    RISE = "rise"


class Order(NamedTuple):
    ranking: Ranking
    # Where lower is worse: the lowest level, or the largest fall, comes first.
    lowest_first: bool


@dataclass(frozen=True, slots=True)
class Summary:
    """A patient's latest visit and course. Tier and alert follow from the cut-offs when it is read."""

    score_id: str
    observed_at: datetime
    probability: float | None
    value: float | None
    direction: Course
    change: float | None
    unfamiliar: bool
    # Why the patient's latest visit is not the one shown, or has no risk.
    reason: str | None
    # As in the trend.
    alert_probability: float | None = field(default=None, kw_only=True)
    interval: Interval | None = field(default=None, kw_only=True)
    # The features that today's model lost from the visit shown, or from the one that it is compared with.
    lost: tuple[str, ...] = field(default=(), kw_only=True)


_SUMMARY = TypeAdapter(Summary)


@dataclass(frozen=True)
class Backlog:
    round: int
    patient_ids: Collection[str]
    # The queue's rows that name these patients.
    entries: Collection[int]
    # How far the rebuilding of all rows has come after this round. None once it is over.
    rebuilt_up_to: str | None
    has_more: bool


def queue(connection: Connection, scope: Scope, patient_id: str) -> None:
    QUEUE.run(connection, [(scope.site, scope.model, patient_id)])


def rebuild(connection: Connection, model: str, site: str | None = None) -> None:
    """Marks every row as out of date, at one site or at all, without touching any."""
    chosen = update(site_models).filter_by(model=model, **({"site": site} if site else {}))
    connection.execute(chosen.where(_has_rows_in(summaries)).values(rebuilt_up_to=_BEFORE_EVERYONE))


def forget_place(connection: Connection, site: str, patient_ids: Collection[str]) -> None:
    """Starts a rebuilding again if it stands at one of these identifiers, which must not be kept."""
    standing = update(site_models).filter_by(site=site).where(site_models.c.rebuilt_up_to.in_(patient_ids))
    connection.execute(standing.values(rebuilt_up_to=_BEFORE_EVERYONE))


def scopes_behind(connection: Connection) -> list[Scope]:
    is_behind = _has_rows_in(pending) | site_models.c.rebuilt_up_to.is_not(None)
    behind = select(*site_models.c["site", "model"]).where(is_behind)
    return [Scope(row.site, row.model) for row in connection.execute(behind)]


def _has_rows_in(table: Table) -> ColumnElement[bool]:
    return exists().where(table.c.site == site_models.c.site, table.c.model == site_models.c.model)


def backlog_size(connection: Connection, scope: Scope, up_to: int) -> int:
    some = select(pending.c.patient_id).where(scope.of(pending)).limit(up_to).subquery()
    queued = connection.execute(select(func.count()).select_from(some)).scalar_one()
    place = connection.scalar(select(site_models.c.rebuilt_up_to).where(scope.of(site_models)))
    return queued + len(_not_rebuilt(connection, scope, place, up_to - queued))


def backlog(connection: Connection, scope: Scope, most: int) -> Backlog:
    """Up to `most` patients: those who are queued, and then those whom a rebuilding has not reached."""
    state = select(*site_models.c["summary_round", "rebuilt_up_to"]).where(scope.of(site_models))
    at, place = connection.execute(state).one()
    oldest = connection.execute(
        select(pending).where(scope.of(pending)).order_by(pending.c.seq).limit(most)
    ).all()
    room = most - len(oldest)
    others = _not_rebuilt(connection, scope, place, room)
    has_more = len(others) == room
    place = [place, *others][-1] if has_more else None
    patients = {row.patient_id for row in oldest}.union(others)
    return Backlog(at, patients, [row.seq for row in oldest], place, has_more)


def _not_rebuilt(connection: Connection, scope: Scope, place: str | None, most: int) -> Sequence[str]:
    if place is None:
        return []
    later = select(summaries.c.patient_id).where(scope.of(summaries), summaries.c.patient_id > place)
    return connection.scalars(later.order_by(summaries.c.patient_id).limit(most)).all()


def replace(connection: Connection, scope: Scope, done: Backlog, fresh: Mapping[str, Summary]) -> None:
    """Stores what was worked out for a backlog, unless another server has finished a round since."""
    same_round = scope.of(site_models) & (site_models.c.summary_round == done.round)
    if not connection.execute(
        update(site_models)
        .where(same_round)
        .values(summary_round=done.round + 1, rebuilt_up_to=done.rebuilt_up_to)
    ).rowcount:
        return
    theirs = is_among(connection, summaries.c.patient_id, done.patient_ids)
    connection.execute(delete(summaries).where(scope.of(summaries), theirs))
    _INSERT.run(
        connection,
        [
            (scope.site, scope.model, patient_id, *_ranks(one), as_json(one))
            for patient_id, one in fresh.items()
        ],
    )
    connection.execute(delete(pending).where(is_among(connection, pending.c.seq, done.entries)))


def _ranks(summary: Summary) -> tuple[float, float]:
    level = summary.value if summary.probability is None else summary.probability
    return _UNRANKED if level is None else -level, _UNRANKED if summary.change is None else -summary.change


def page(
    connection: Connection, scope: Scope, order: Order, search: str, skip: int, size: int
) -> dict[str, Summary]:
    listed = select(*summaries.c["patient_id", "summary"]).where(scope.of(summaries))
    if search:
        listed = listed.where(summaries.c.patient_id.icontains(search, autoescape=True))
    rank = summaries.c.risk_rank if order.ranking is Ranking.RISK else summaries.c.rise_rank

    def fetch(part: Select[Any], by: ColumnElement[float], skip: int, size: int) -> dict[str, Summary]:
        found = connection.execute(part.order_by(by, summaries.c.patient_id).offset(skip).limit(size))
        return {row.patient_id: _SUMMARY.validate_python(row.summary) for row in found}

    if not order.lowest_first:
        return fetch(listed, rank, skip, size)
    # The same index is walked backwards, so the unranked are fetched apart, to stay last.
    ranked = listed.where(rank < _UNRANKED)
    rows = fetch(ranked, rank.desc(), skip, size)
    if len(rows) < size:
        passed = connection.execute(ranked.with_only_columns(func.count())).scalar_one()
        rows |= fetch(listed.where(rank >= _UNRANKED), rank, max(skip - passed, 0), size - len(rows))
    return rows
