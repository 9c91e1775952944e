"""What happened to scored patients."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, Row, Select, exists, func, or_, select

from nearcase.domain.outcomes.counting import RecordedOutcome
from nearcase.domain.outcomes.timing import Claim
from nearcase.store.engine.bulk import BulkInsert, Rows, is_among
from nearcase.store.queries.scores import score_from_row
from nearcase.store.tables import Scope, as_json, outcomes, scores

# A correction keeps the time of the first record: from then on, the outcome was known.
UPSERT = BulkInsert(
    outcomes,
    ("score_id", "outcome", "model_version", "outcome_at", "recorded_at", "sent_at"),
    on_conflict_set=("outcome", "model_version", "outcome_at", "sent_at"),
)
_WITH_SCORES = select(scores, outcomes).join_from(scores, outcomes)


def rows_of(recorded: Collection[RecordedOutcome]) -> Rows:
    return [
        (one.score.id, as_json(one.outcome), one.model_version, one.outcome_at, one.recorded_at, one.sent_at)
        for one in recorded
    ]


def of_scope(connection: Connection, scope: Scope) -> Iterator[RecordedOutcome]:
    """Every outcome, a patient's together, streamed so that a million need not be held at once."""
    listed = _WITH_SCORES.where(scope.of(scores)).order_by(scores.c.patient_id)
    return _recorded(connection, listed.execution_options(yield_per=2000))


def of_patients(connection: Connection, scope: Scope, patient_ids: Collection[str]) -> list[RecordedOutcome]:
    chosen = is_among(connection, scores.c.patient_id, patient_ids)
    return list(_recorded(connection, _WITH_SCORES.where(scope.of(scores), chosen)))


def page_of_visits(connection: Connection, scope: Scope, after: int, size: int) -> dict[int, RecordedOutcome]:
    """The outcomes that `one_for_each_visit` keeps, by their scores' order of arrival."""
    return {row.seq: _from_row(row) for row in connection.execute(_page(_WITH_SCORES, scope, after, size))}


def page_of_claims(
    connection: Connection, scope: Scope, after: int, size: int
) -> dict[int, tuple[Claim, str]]:
    """The same outcomes without their receipts, each with the version that read it."""
    sent_at = func.coalesce(outcomes.c.sent_at, outcomes.c.recorded_at).label("sent_at")
    claim = scores.c.observed_at, outcomes.c.outcome, outcomes.c.outcome_at, sent_at
    listed = select(scores.c.seq, outcomes.c.model_version, *claim).join_from(scores, outcomes)
    rows = connection.execute(_page(listed, scope, after, size))
    return {
        row.seq: (Claim(row.observed_at, row.outcome, row.outcome_at, row.sent_at), row.model_version)
        for row in rows
    }


def count(connection: Connection, scope: Scope) -> int:
    counted = select(func.count()).join_from(scores, outcomes).where(scope.of(scores))
    return int(connection.execute(counted).scalar_one())


def count_of_visits(connection: Connection, scope: Scope) -> int:
    counted = select(func.count()).join_from(scores, outcomes).where(_is_a_visits_outcome(scope))
    return int(connection.execute(counted).scalar_one())


def of_score(connection: Connection, score_id: str) -> RecordedOutcome | None:
    row = connection.execute(_WITH_SCORES.where(scores.c.id == score_id)).one_or_none()
    return None if row is None else _from_row(row)


def _page(listed: Select[Any], scope: Scope, after: int, size: int) -> Select[Any]:
    return listed.where(_is_a_visits_outcome(scope), scores.c.seq > after).order_by(scores.c.seq).limit(size)


def _is_a_visits_outcome(scope: Scope) -> ColumnElement[bool]:
    later, its_outcome = scores.alias(), outcomes.alias()
    same_visit = (later.c[name] == scores.c[name] for name in ("site", "patient_id", "model", "observed_at"))
    is_replaced = exists().where(
        *same_visit,
        later.c.seq > scores.c.seq,
        its_outcome.c.score_id == later.c.id,
        _stands(later, its_outcome),
    )
    return scope.of(scores) & _stands(scores, outcomes) & ~is_replaced


def _stands(score: FromClause, outcome: FromClause) -> ColumnElement[bool]:
    at = outcome.c.outcome_at
    return score.c.retracted_at.is_(None) & or_(at.is_(None), at >= score.c.observed_at)


def _recorded(connection: Connection, query: Select[Any]) -> Iterator[RecordedOutcome]:
    yield from map(_from_row, connection.execute(query))


def _from_row(row: Row[Any]) -> RecordedOutcome:
    return RecordedOutcome(
        score_from_row(row),
        row.patient_id,
        row.outcome,
        row.model_version,
        row.outcome_at,
        row.recorded_at,
        row.sent_at or row.recorded_at,
    )
