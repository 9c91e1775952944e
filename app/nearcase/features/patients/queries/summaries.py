"""The worklist's row for each patient, and the queue of those that are out of date."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate, compress, takewhile
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Exists,
    Select,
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
from nearcase.features.patients.queries import visits
from nearcase.features.patients.tables import former_ranks, summaries
from nearcase.features.patients.tables import pending_summaries as pending
from nearcase.features.receipts.tables import scores
from nearcase.runtime.database.bulk import BulkInsert, as_lists, is_among
from nearcase.runtime.database.schema import Scope, as_json
from nearcase.runtime.patient_data import MergePlan, PatientData, UnmergePlan, models_in
from nearcase.runtime.tables import site_models

QUEUE = BulkInsert(pending, ("site", "model", "patient_id", "queued_at", "level"))
_INSERT = BulkInsert(
    summaries,
    ("site", "model", "patient_id", "risk_rank", "rise_rank", "summary", "changed_in", "caseless_id"),
    on_conflict_set=("risk_rank", "rise_rank", "summary", "changed_in"),
)
UNRANKED = 1e300
# For how many rounds a former rank is kept, and so a list's first page can be followed by the next.
ROUNDS_REMEMBERED = 10_000
_BEFORE_EVERYONE = ""
# What one round takes at most. They bound its memory, and the time for which other sites wait.
_ENTRIES_A_ROUND = 5000
_PATIENTS_A_ROUND = 1000
_VISITS_A_ROUND = 20_000
# An urgent round takes so many patients unless more are newly high, from among so many of the newest entries.
MOST_URGENT = 200
_NEWEST_ENTRIES = 12_000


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
    """One round's work."""

    round: int
    # Its patients, and how many scores each has.
    counted: Mapping[str, int]
    # The queue's rows that name these patients.
    entries: Collection[int]
    # How far the rebuilding of all rows has come before this round, and after it. None where there is none.
    rebuilt_from: str | None
    rebuilt_up_to: str | None
    # After an urgent round, whether more of the urgent are.
    has_more_queued: bool

    @property
    def has_more(self) -> bool:
        return self.has_more_queued or self.rebuilt_up_to is not None

    @property
    def is_empty(self) -> bool:
        return not self.counted and self.rebuilt_from == self.rebuilt_up_to


@dataclass(frozen=True)
class Behind:
    """A worklist that is out of date."""

    scope: Scope
    round: int
    queued: int
    oldest: datetime | None

    def seconds_at(self, now: datetime) -> float:
        return max((now - self.oldest).total_seconds(), 0) if self.oldest else 0


def queue(connection: Connection, scope: Scope, patient_id: str) -> None:
    QUEUE.run(connection, [(scope.site, scope.model, patient_id, datetime.now(UTC), None)])


def rebuild(connection: Connection, model: str, site: str | None = None) -> None:
    """Marks every row as out of date, at one site or at all, without touching any."""
    chosen = update(site_models).filter_by(model=model, **({"site": site} if site else {}))
    connection.execute(chosen.where(_has_rows_in(summaries)).values(rebuilt_up_to=_BEFORE_EVERYONE))


def forget_place(connection: Connection, site: str, patient_ids: Collection[str]) -> None:
    """Starts a rebuilding again if it stands at one of these identifiers, which must not be kept."""
    standing = update(site_models).filter_by(site=site).where(site_models.c.rebuilt_up_to.in_(patient_ids))
    connection.execute(standing.values(rebuilt_up_to=_BEFORE_EVERYONE))


def scopes_behind(connection: Connection) -> list[Behind]:
    queues = (
        select(
            *pending.c["site", "model"],
            func.count().label("n"),
            func.min(pending.c.queued_at).label("oldest"),
        )
        .group_by(*pending.c["site", "model"])
        .subquery()
    )
    behind = (
        select(*site_models.c["site", "model", "summary_round"], queues.c.n, queues.c.oldest)
        .outerjoin(queues, (queues.c.site == site_models.c.site) & (queues.c.model == site_models.c.model))
        .where(queues.c.n.is_not(None) | site_models.c.rebuilt_up_to.is_not(None))
    )
    return [
        Behind(Scope(row.site, row.model), row.summary_round, row.n or 0, row.oldest)
        for row in connection.execute(behind)
    ]


def _has_rows_in(table: Table) -> Exists:
    return exists().where(table.c.site == site_models.c.site, table.c.model == site_models.c.model)


def last_entry(connection: Connection, scope: Scope) -> int:
    return connection.scalar(_queue_of(scope, "seq").order_by(pending.c.seq.desc()).limit(1)) or 0


def backlog_size(connection: Connection, scope: Scope, up_to: int, last: int | None = None) -> int:
    """How many changes wait, but for any that were queued after the entry `last`."""
    some = _queue_of(scope, "seq").limit(up_to)
    if last is not None:
        some = some.where(pending.c.seq <= last)
    queued = connection.execute(select(func.count()).select_from(some.subquery())).scalar_one()
    place = connection.scalar(select(site_models.c.rebuilt_up_to).where(scope.of(site_models)))
    return queued + len(_not_rebuilt(connection, scope, place, up_to - queued))


def backlog(connection: Connection, scope: Scope, most_visits: int) -> Backlog:
    """The next round: those who have waited longest, and then those whom a rebuilding has not reached."""
    at, place = _progress(connection, scope)
    oldest = _queue_of(scope, "seq", "patient_id").order_by(pending.c.seq).limit(_ENTRIES_A_ROUND)
    entries = sorted(as_lists(connection, oldest))
    waiting = dict.fromkeys(patient_id for _, patient_id in entries)
    queued = [*waiting][:_PATIENTS_A_ROUND]
    room = _PATIENTS_A_ROUND - len(queued)
    others = _not_rebuilt(connection, scope, place, room)
    counted = _first_visits(visits.counts(connection, scope, [*queued, *others]), most_visits)

    rebuilt = [*takewhile(counted.__contains__, others)]
    reached = None if len(rebuilt) == len(others) < room else [place, *rebuilt][-1]
    has_more_queued = len(entries) == _ENTRIES_A_ROUND or not waiting.keys() <= counted.keys()
    return Backlog(at, counted, _entries_of(connection, scope, counted), place, reached, has_more_queued)


def urgent_backlog(connection: Connection, scope: Scope, most_visits: int, high_above: float) -> Backlog:
    """Those who are newly high, and a few others whose new scores lie furthest from their rows, or from 0."""
    at, place = _progress(connection, scope)
    rank = select(summaries.c.risk_rank).where(
        scope.of(summaries), summaries.c.patient_id == pending.c.patient_id
    )
    newest = (
        _queue_of(scope, "patient_id")
        .add_columns(
            func.coalesce(pending.c.level, 0).label("level"),
            (-func.coalesce(rank.scalar_subquery(), 0)).label("shown"),
        )
        .order_by(pending.c.seq.desc())
        .limit(_NEWEST_ENTRIES)
    )
    moves = [
        (shown <= high_above < level, abs(level - shown), patient_id)
        for patient_id, level, shown in as_lists(connection, newest)
        if level != shown
    ]
    moves.sort(reverse=True)
    newly_high = {patient_id for is_newly_high, _, patient_id in moves if is_newly_high}
    most = min(max(len(newly_high), MOST_URGENT), _PATIENTS_A_ROUND)
    queued = [*dict.fromkeys(patient_id for _, _, patient_id in moves)][:most]
    counted = _first_visits(visits.counts(connection, scope, queued), most_visits)
    has_more_queued = not newly_high <= counted.keys()
    return Backlog(at, counted, _entries_of(connection, scope, counted), place, place, has_more_queued)


def _progress(connection: Connection, scope: Scope) -> tuple[int, str | None]:
    state = select(*site_models.c["summary_round", "rebuilt_up_to"]).where(scope.of(site_models))
    at, place = connection.execute(state).one()
    return at, place


def _queue_of(scope: Scope, *columns: str) -> Select[*tuple[Any, ...]]:
    return select(*pending.c[columns]).where(scope.of(pending))


def _entries_of(connection: Connection, scope: Scope, patient_ids: Collection[str]) -> list[int]:
    theirs = _queue_of(scope, "seq").where(is_among(connection, pending.c.patient_id, patient_ids))
    return [seq for (seq,) in as_lists(connection, theirs)]


def _first_visits(counted: Mapping[str, int], most_visits: int) -> dict[str, int]:
    """The first patients, whose visits fill a round. Up to `most_visits` of each are read."""
    totals = accumulate(min(count, most_visits) for count in counted.values())
    return dict(compress(counted.items(), (total <= _VISITS_A_ROUND for total in totals)))


def _not_rebuilt(connection: Connection, scope: Scope, place: str | None, most: int) -> Sequence[str]:
    if place is None:
        return []
    # Numbered in SQL, since the order is that of the database's collation.
    number = func.row_number().over(order_by=summaries.c.patient_id).label("number")
    later = select(number, summaries.c.patient_id).where(scope.of(summaries), summaries.c.patient_id > place)
    found = as_lists(connection, later.order_by(summaries.c.patient_id).limit(most))
    return [patient_id for _, patient_id in sorted(found)]


def replace(connection: Connection, scope: Scope, done: Backlog, fresh: Mapping[str, Summary]) -> bool:
    """Whether what was worked out for a backlog is stored. It is not if another round has ended since."""
    at, same_round = done.round + 1, scope.of(site_models) & (site_models.c.summary_round == done.round)
    raised = update(site_models).where(same_round).values(summary_round=at, rebuilt_up_to=done.rebuilt_up_to)
    if not connection.execute(raised).rowcount:
        return False
    texts = {patient_id: as_json(one) for patient_id, one in fresh.items()}
    stored = select(summaries.c.patient_id, type_coerce(summaries.c.summary, Text).label("text"))
    old = dict(as_lists(connection, stored.where(_of_patients(connection, scope, done.counted))))
    _keep_ranks(connection, scope, [one for one, text in old.items() if texts.get(one) != text], at)
    if gone := old.keys() - texts.keys():
        connection.execute(delete(summaries).where(_of_patients(connection, scope, gone)))
    changed = (
        (scope.site, scope.model, one, *_ranks(fresh[one]), text, at, caseless(one))
        for one, text in sorted(texts.items())
        if old.get(one) != text
    )
    _INSERT.run(connection, [*changed])
    connection.execute(delete(pending).where(is_among(connection, pending.c.seq, done.entries)))
    return True


def remove(connection: Connection, scope: Scope, patient_id: str) -> None:
    """Takes a patient off the worklist at once, in a round of its own."""
    raised = update(site_models).values(summary_round=site_models.c.summary_round + 1)
    at = connection.execute(raised.where(scope.of(site_models)).returning(site_models.c.summary_round))
    _keep_ranks(connection, scope, [patient_id], at.scalar_one())
    connection.execute(delete(summaries).where(_of_patients(connection, scope, [patient_id])))


def _of_patients(connection: Connection, scope: Scope, patient_ids: Collection[str]) -> ColumnElement[bool]:
    return scope.of(summaries) & is_among(connection, summaries.c.patient_id, patient_ids)


def _keep_ranks(connection: Connection, scope: Scope, patient_ids: Collection[str], at: int) -> None:
    """Remembers where these patients stood until round `at`."""
    if not patient_ids:
        return
    kept = ("site", "model", "patient_id", "risk_rank", "rise_rank")
    ranks = select(*summaries.c[kept], literal(at)).where(_of_patients(connection, scope, patient_ids))
    connection.execute(insert(former_ranks).from_select((*kept, "changed_in"), ranks))
    is_forgotten = former_ranks.c.changed_in <= at - ROUNDS_REMEMBERED
    connection.execute(delete(former_ranks).where(scope.of(former_ranks), is_forgotten))


def _ranks(summary: Summary) -> tuple[float, float]:
    level = summary.value if summary.probability is None else summary.probability
    return UNRANKED if level is None else -level, UNRANKED if summary.change is None else -summary.change


def levels(connection: Connection, scope: Scope) -> list[tuple[float | None, bool]]:
    """Each patient's risk, and whether their record holds an unused result."""
    found = as_lists(connection, select(summaries.c.summary).where(scope.of(summaries)))
    return [(one["probability"], one.get("unused_result", False)) for (one,) in found]


def _merge(connection: Connection, plan: MergePlan) -> None:
    theirs = update(pending).filter_by(site=plan.site, patient_id=plan.patient_id)
    connection.execute(theirs.values(patient_id=plan.into))
    for model in models_in(connection, scores, plan.site, [plan.into]):
        remove(connection, Scope(plan.site, model), plan.patient_id)
        queue(connection, Scope(plan.site, model), plan.into)


def _unmerge(connection: Connection, plan: UnmergePlan) -> None:
    for model in models_in(connection, scores, plan.site, [plan.patient_id]):
        for one in (plan.patient_id, plan.kept):
            queue(connection, Scope(plan.site, model), one)


PATIENT_DATA = PatientData((summaries, former_ranks, pending), forget_place, _merge, _unmerge)
