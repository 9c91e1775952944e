"""What happened to scored patients."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Connection, Select, select

from nearcase.domain.outcomes.counting import RecordedOutcome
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


def _recorded(connection: Connection, query: Select[Any]) -> Iterator[RecordedOutcome]:
    for row in connection.execute(query):
        yield RecordedOutcome(
            score_from_row(row),
            row.patient_id,
            row.outcome,
            row.model_version,
            row.outcome_at,
            row.recorded_at,
            row.sent_at or row.recorded_at,
        )
