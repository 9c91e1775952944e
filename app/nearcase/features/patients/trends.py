"""One patient over time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.scores.prediction import UNUSED_RESULT, Explanation, Prediction
from nearcase.domain.scores.score import Score
from nearcase.domain.scores.trend import Course, Point, Trend, is_alert
from nearcase.domain.scores.visit_order import replaced
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit
from nearcase.features.memory.active_model import ActiveModel, active_model
from nearcase.features.models.bundles import BundleCache
from nearcase.features.patients.histories import MOST_COMPARED, History, Reading, histories_of
from nearcase.features.patients.queries import visits
from nearcase.features.patients.queries.visits import StoredVisit
from nearcase.features.receipts.reading import check_scored
from nearcase.runtime.retry_scope import RetryScope
from nearcase.runtime.unit_of_work import UnitOfWork, use_case

MOST_POINTS = 1000


@dataclass(frozen=True)
class ExplainedVisit:
    """A visit's stored score, with what today's model says of it and why."""

    score: Score
    prediction: Prediction
    explanation: Explanation


@dataclass(frozen=True)
class PatientTrend:
    patient_id: str
    trend: Trend
    # The stored score of each point, in the same order.
    scores: Sequence[Score]
    # The latest visit that today's model can score, if an explanation was asked for.
    explained: ExplainedVisit | None


@use_case(Role.SCORER, invalidated_by=RetryScope.SCORES)
async def trend_of(work: UnitOfWork, model: str, patient_id: str, *, explain: bool = False) -> PatientTrend:
    """The patient's visits, scored again under today's model and memory."""
    active, patient = await active_model(work, model), work.patient(patient_id)

    def follow() -> PatientTrend:
        with work.runtime.database.reading() as connection:
            check_scored(connection, active.scope, patient)
            counted = visits.counts(connection, active.scope, [patient])

            def latest(most: int) -> list[StoredVisit]:
                return visits.of_patients(connection, active.scope, counted, most).get(patient, [])

            shown = latest(MOST_POINTS)
            compared = {one.id for one in latest(MOST_COMPARED)} if len(shown) > MOST_COMPARED else None
        [history] = histories_of(active, work.runtime[BundleCache], {patient: shown}, compared)
        scores = [one.stored.score() for one in history.readings]
        explained = _explained(active, history) if explain else None
        return PatientTrend(patient, trend_in(active, history, shown), scores, explained)

    audit(work, Action.READ_TREND, model, patient)
    return await work.run_short(follow)


def trend_in(active: ActiveModel, history: History, received: Sequence[StoredVisit]) -> Trend:
    """The trend of a history, which was read from these scores."""
    earlier, outcome, telling = replaced(received), active.spec.outcome, history.telling
    points = tuple(_point(active, one, earlier.get(one.stored.id)) for one in history.readings)
    if telling is None:
        return Trend(Course.INSUFFICIENT_DATA, None, False, None, points, outcome.horizon)
    compared = telling.comparison
    last = next(one for one in reversed(history.readings) if not one.refusal)
    return Trend(
        telling.course,
        telling.change,
        is_alert(telling.course, active.tiers.tier_of(history.alert_probability), outcome),
        history.reading_of(compared.visit).stored.observed_at,
        points,
        outcome.horizon,
        compared_with=compared.visit.score_id,
        left_out=tuple(name for name in active.spec.by_name if name in compared.left_out),
        carried_forward=tuple(name for name in compared.after if name not in last.features),
        alert_probability=history.alert_probability,
    )


def _point(active: ActiveModel, reading: Reading, replaces: str | None) -> Point:
    then, today = reading.stored.prediction(), reading.prediction
    point = Point(
        reading.stored.id,
        reading.stored.observed_at,
        probability_when_scored=then.probability,
        value_when_scored=then.figures().get("value"),
        reason=reading.reason,
        lost=reading.lost,
        replaces=replaces,
        unused_result=then.has_unused_result,
    )
    if today is None:
        return point
    return replace(
        point,
        probability=today.probability,
        value=today.figures().get("value"),
        interval=today.interval,
        tier=active.tiers.tier_of(today.probability, point.unused_result),
        unfamiliar=today.is_unfamiliar,
    )


def _explained(active: ActiveModel, history: History) -> ExplainedVisit | None:
    for reading in reversed(history.readings):
        if not reading.refusal:
            score = reading.stored.score()
            case = Case(reading.features, {}, history.patient_id, score.observed_at)
            [today] = active.model.predict([case], leave_own_out=True)
            [why] = active.model.explain([case], leave_own_out=True)
            unused = tuple(notice for notice in score.prediction.warnings if notice.code == UNUSED_RESULT)
            return ExplainedVisit(score, replace(today, warnings=unused + today.warnings), why)
    return None
