"""The worklist's row for each patient, and the queue of those that are out of date."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import (
    Connection,
    Exists,
    Table,
    Text,
    delete,
    exists,
    func,
    insert,
    literal,
    select,
    type_coerce,
    update,
)

from nearcase.domain.matching import caseless
from nearcase.domain.scores.prediction import Interval
from nearcase.domain.scores.trend import Course
from nearcase.store.engine.bulk import BulkInsert, is_among
from nearcase.store.tables import Scope, as_json, former_ranks, is_published, site_models, summaries
from nearcase.store.tables import pending_summaries as pending

QUEUE = BulkInsert(pending, ("site", "model", "patient_id"))
_INSERT = BulkInsert(
    summaries,
    ("site", "model", "patient_id", "risk_rank", "rise_rank", "summary", "changed_in", "caseless_id"),
)
UNRANKED = 1e300
# For how many rounds a former rank is kept, and so a list's first page can be followed by the next.
ROUNDS_REMEMBERED = 10_000
_BEFORE_EVERYONE = ""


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
    unused_result: bool = field(default=False, kw_only=True)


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
    is_behind = _has_rows_in(pending).where(is_published(pending)) | site_models.c.rebuilt_up_to.is_not(None)
    behind = select(*site_models.c["site", "model"]).where(is_behind)
    return [Scope(row.site, row.model) for row in connection.execute(behind)]


def _has_rows_in(table: Table) -> Exists:
    return exists().where(table.c.site == site_models.c.site, table.c.model == site_models.c.model)


def backlog_size(connection: Connection, scope: Scope, up_to: int) -> int:
    some = (
        select(pending.c.patient_id).where(scope.of(pending), is_published(pending)).limit(up_to).subquery()
    )
    queued = connection.execute(select(func.count()).select_from(some)).scalar_one()
    place = connection.scalar(select(site_models.c.rebuilt_up_to).where(scope.of(site_models)))
    return queued + len(_not_rebuilt(connection, scope, place, up_to - queued))


def backlog(connection: Connection, scope: Scope, most: int) -> Backlog:
    """Up to `most` patients: those who are queued, and then those whom a rebuilding has not reached."""
    state = select(*site_models.c["summary_round", "rebuilt_up_to"]).where(scope.of(site_models))
    at, place = connection.execute(state).one()
    oldest = connection.execute(
        select(pending).where(scope.of(pending), is_published(pending)).order_by(pending.c.seq).limit(most)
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
    texts = {patient_id: as_json(one) for patient_id, one in fresh.items()}
    stored = select(summaries.c.patient_id, type_coerce(summaries.c.summary, Text)).where(
        scope.of(summaries), is_among(connection, summaries.c.patient_id, done.patient_ids)
    )
    old = dict(connection.execute(stored).all())
    _retire(connection, scope, [one for one, text in old.items() if texts.get(one) != text], done.round + 1)
    _INSERT.run(
        connection,
        [
            (scope.site, scope.model, one, *_ranks(fresh[one]), text, done.round + 1, caseless(one))
            for one, text in texts.items()
            if old.get(one) != text
        ],
    )
    connection.execute(delete(pending).where(is_among(connection, pending.c.seq, done.entries)))


def remove(connection: Connection, scope: Scope, patient_id: str) -> None:
    """Takes a patient off the worklist at once, in a round of its own."""
    raised = update(site_models).values(summary_round=site_models.c.summary_round + 1)
    at = connection.execute(raised.where(scope.of(site_models)).returning(site_models.c.summary_round))
    _retire(connection, scope, [patient_id], at.scalar_one())


def _retire(connection: Connection, scope: Scope, patient_ids: Collection[str], at: int) -> None:
    """Deletes these patients' rows in round `at`, and remembers where they stood."""
    if not patient_ids:
        return
    theirs = scope.of(summaries) & is_among(connection, summaries.c.patient_id, patient_ids)
    kept = ("site", "model", "patient_id", "risk_rank", "rise_rank")
    ranks = select(*summaries.c[kept], literal(at)).where(theirs)
    connection.execute(insert(former_ranks).from_select((*kept, "changed_in"), ranks))
    connection.execute(delete(summaries).where(theirs))
    is_forgotten = former_ranks.c.changed_in <= at - ROUNDS_REMEMBERED
    connection.execute(delete(former_ranks).where(scope.of(former_ranks), is_forgotten))


def _ranks(summary: Summary) -> tuple[float, float]:
    level = summary.value if summary.probability is None else summary.probability
    return UNRANKED if level is None else -level, UNRANKED if summary.change is None else -summary.change
