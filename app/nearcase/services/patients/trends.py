"""One patient over time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.errors import InvalidInput
from nearcase.domain.scores import trend as rules
from nearcase.domain.scores.prediction import Explanation, Prediction
from nearcase.domain.scores.score import Score
from nearcase.domain.scores.trend import Course, Point, Trend
from nearcase.services.models.library import Library
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.scoring.receipts import check_scored
from nearcase.store.queries import scores
from nearcase.store.queries.audit import Action

MOST_POINTS = 1000
_NO_RISK = "This model names no healthy class, so it gives no single risk to follow."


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


@dataclass(frozen=True)
class _History:
    scores: Sequence[Score]
    # By the score's id: its case as today's model reads it, or else why that model cannot take it.
    cases: Mapping[str, Case]
    refusals: Mapping[str, InvalidInput]
    # The baseline and the latest visit, cut down to the features that both have. Empty without such a pair.
    compared: Sequence[Case]
    # By the score's id: the features that today's model has lost from it.
    lost: Mapping[str, tuple[str, ...]]


@use_case(Role.SCORER)
async def trend_of(
    context: Context, model: str, patient_id: str, *, explain: bool = False
) -> Prepared[PatientTrend]:
    """The patient's visits, scored again under today's model and memory."""
    active, patient = await context.active_model(model), context.patient(patient_id)

    def follow() -> PatientTrend:
        with context.runtime.database.reading() as connection:
            check_scored(connection, active.scope, patient)
            visits = scores.visits(connection, active.scope, [patient], MOST_POINTS)[patient]
        history = _history(active, context.runtime.library, patient, visits)
        [trend] = _trends(active, [history])
        return PatientTrend(patient, trend, visits, _explained(active, history) if explain else None)

    return Prepared(await context.run_short(follow), context.audit(Action.READ_TREND, model, patient))


def trends_of(
    active: ActiveModel, library: Library, visits: Mapping[str, Sequence[Score]]
) -> dict[str, Trend]:
    """Each patient's trend, from their stored scores in order of observation."""
    histories = [_history(active, library, patient, scores) for patient, scores in visits.items()]
    return dict(zip(visits, _trends(active, histories), strict=True))


def _history(active: ActiveModel, library: Library, patient_id: str, scores: Sequence[Score]) -> _History:
    cases, refusals = {}, {}
    for score in scores:
        try:
            cases[score.id] = Case(
                library.case_of(score, active.bundle).features, {}, patient_id, score.observed_at
            )
        except InvalidInput as error:
            refusals[score.id] = error
    lost = {score.id: library.lost_from(score, active.bundle) for score in scores}
    usable = {score.observed_at: cases[score.id] for score in scores if score.id in cases}
    if len(usable) < 2:
        return _History(scores, cases, refusals, (), lost)
    times = list(usable)
    first, last = usable[times[rules.baseline_of(times)]], usable[times[-1]]
    # A test that was done at only one of the visits changes what is known, and not the patient.
    shared = [name for name in first.features if name in last.features and active.spec.by_name[name].used]
    compared = [replace(one, features={name: one.features[name] for name in shared}) for one in (first, last)]
    can_compare = shared and all(active.reader.has_score(one.features) for one in compared)
    return _History(scores, cases, refusals, compared if can_compare else (), lost)


def _explained(active: ActiveModel, history: _History) -> ExplainedVisit | None:
    for score in reversed(history.scores):
        if case := history.cases.get(score.id):
            [today] = active.model.predict([case], leave_own_out=True)
            [why] = active.model.explain([case], leave_own_out=True)
            return ExplainedVisit(score, today, why)
    return None


def _trends(active: ActiveModel, histories: Sequence[_History]) -> list[Trend]:
    """A trend for each history. All visits are scored as one batch, each without its patient's samples."""
    cases = [case for history in histories for case in (*history.cases.values(), *history.compared)]
    predictions = iter(active.model.predict(cases, leave_own_out=True))
    return [_trend(active, history, predictions) for history in histories]


def _trend(active: ActiveModel, history: _History, predictions: Iterator[Prediction]) -> Trend:
    points = tuple(
        _point(active, score, history.refusals.get(score.id) or next(predictions), history.lost[score.id])
        for score in history.scores
    )
    pair = [next(predictions) for _ in history.compared]
    course, change = _movement(active, *pair) if pair else (Course.INSUFFICIENT_DATA, None)
    if change is None:
        return Trend(course, None, False, None, points, active.spec.outcome.horizon)
    latest = next(point for point in reversed(points) if point.reason is None)
    alert = rules.is_alert(course, latest.tier, active.spec.outcome)
    return Trend(course, change, alert, history.compared[0].observed_at, points, active.spec.outcome.horizon)


def _movement(active: ActiveModel, before: Prediction, after: Prediction) -> tuple[Course, float | None]:
    if before.level is None or after.level is None:
        return Course.INSUFFICIENT_DATA, None
    model = active.bundle.model
    course = model.task.course(before.level, after.level, model.training)
    return course, rules.change_between(before.level, after.level)


def _point(
    active: ActiveModel, score: Score, today: Prediction | InvalidInput, lost: tuple[str, ...]
) -> Point:
    then = score.prediction.figures()
    point = Point(
        score.id,
        score.observed_at,
        probability_when_scored=then.get("probability"),
        value_when_scored=then.get("value"),
        lost=lost,
    )
    if isinstance(today, InvalidInput):
        return replace(point, reason=f"Today's model cannot score this visit: {today.message}")
    return replace(
        point,
        probability=today.probability,
        value=today.figures().get("value"),
        interval=today.interval,
        tier=active.tiers.tier_of(today.probability),
        unfamiliar=today.is_unfamiliar,
        reason=_NO_RISK if today.level is None else None,
    )
