"""Patients' visits beside their outcomes, without the receipts, which would take long to read."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, extract, func, select

from nearcase.features.outcomes.counting import EPISODE
from nearcase.features.outcomes.schedule import REVIEW, Schedule, ScheduledVisit, is_reviewed
from nearcase.features.outcomes.tables import outcomes
from nearcase.features.receipts.tables import scores
from nearcase.runtime.database.bulk import is_among
from nearcase.runtime.database.schema import Scope

# A horizon in months or years ends by the calendar, up to this far from its mean length.
_SLACK = timedelta(days=3)
_SENT_AT = func.coalesce(outcomes.c.sent_at, outcomes.c.recorded_at)


class ScanPosition(NamedTuple):
    patient_id: str
    # Any of their scores.
    score_id: str


def patient_of(connection: Connection, scope: Scope, score_id: str) -> str | None:
    row = connection.execute(select(scores).filter_by(id=score_id)).first() if score_id.isalnum() else None
    return row.patient_id if row and row.site == scope.site else None


def end_of_scan(
    connection: Connection, scope: Scope, schedule: Schedule, after: str, length: int
) -> ScanPosition | None:
    """Where so many scores that are old enough to be due end, after this patient. None if there are fewer."""
    listed = select(scores.c.patient_id, scores.c.id).where(scope.of(scores), _may_be_due(schedule, after))
    row = connection.execute(listed.order_by(scores.c.patient_id).offset(length).limit(1)).first()
    return None if row is None else ScanPosition(*row)


def candidates(
    connection: Connection, scope: Scope, schedule: Schedule, after: str, end: ScanPosition | None, most: int
) -> list[str]:
    """The patients of the first `most` scores that may be due, in order, after this one and up to the end."""
    horizon, now, visit = schedule.timing.horizon, schedule.now, scores.c.observed_at
    length = timedelta(horizon.days if horizon else 0)
    ended = visit <= now - length + _SLACK
    other, its_outcome = scores.alias(), outcomes.alias()
    is_answered = exists().where(
        *(other.c[name] == scores.c[name] for name in ("site", "patient_id", "model")),
        func.abs(_seconds(other.c.observed_at) - _seconds(visit)) < (EPISODE - _SLACK).total_seconds(),
        other.c.retracted_at.is_(None),
        its_outcome.c.score_id == other.c.id,
    )
    is_open = outcomes.c.score_id.is_(None) & ~is_answered
    if horizon:
        is_early = _seconds(_SENT_AT) - _seconds(visit) < (length + _SLACK).total_seconds()
        is_open |= is_early & (ended | (now - REVIEW >= _SENT_AT) if is_reviewed(schedule.timing) else ended)
    listed = (
        select(scores.c.patient_id)
        .outerjoin(outcomes)
        .where(_stands(scope), _may_be_due(schedule, after), is_open)
    )
    if end:
        listed = listed.where(scores.c.patient_id <= end.patient_id)
    return list(dict.fromkeys(connection.scalars(listed.order_by(scores.c.patient_id).limit(most))))


def visits_of(
    connection: Connection, scope: Scope, patient_ids: Collection[str]
) -> dict[str, list[ScheduledVisit]]:
    """Each patient's visits, in order. A visit's score is its latest with an outcome, or else its latest."""
    listed = select(
        scores.c.patient_id, scores.c.id, scores.c.observed_at, outcomes.c.outcome, _SENT_AT
    ).outerjoin(outcomes)
    theirs = listed.where(_stands(scope), is_among(connection, scores.c.patient_id, patient_ids))
    order = scores.c.observed_at, outcomes.c.score_id.is_not(None), scores.c.seq
    found: dict[str, dict[object, ScheduledVisit]] = {patient_id: {} for patient_id in patient_ids}
    for patient_id, score_id, at, outcome, sent_at in connection.execute(theirs.order_by(*order)):
        found[patient_id][at] = ScheduledVisit(score_id, at, outcome, sent_at)
    return {patient_id: list(visits.values()) for patient_id, visits in found.items()}


def _may_be_due(schedule: Schedule, after: str) -> ColumnElement[bool]:
    """What the index of patients' scores can tell by itself."""
    horizon = schedule.timing.horizon
    length = timedelta(horizon.days if horizon else 0)
    first_wait = min(length, REVIEW) if is_reviewed(schedule.timing) else length
    return (scores.c.patient_id > after) & (scores.c.observed_at <= schedule.now - first_wait + _SLACK)


def _stands(scope: Scope) -> ColumnElement[bool]:
    return scope.of(scores) & scores.c.retracted_at.is_(None)


def _seconds(moment: ColumnElement[Any]) -> ColumnElement[int]:
    return extract("epoch", moment)
