"""One patient over time."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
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
class PatientTrend:
    patient_id: str
    trend: Trend
    # The receipt of each point, in the same order.
    scores: Sequence[Score]
    # Of the latest visit that today's model can score, if it was asked for.
    explanation: Explanation | None
    # That visit's receipt, and what today's model says of it.
    explained: tuple[Score, Prediction] | None = None


@use_case(Role.SCORER)
async def trend_of(
    context: Context, model: str, patient_id: str, *, explain: bool = False
) -> Prepared[PatientTrend]:
    active, patient = await context.active_model(model), context.patient(patient_id)

    def follow() -> PatientTrend:
        with context.runtime.database.reading() as connection:
            check_scored(connection, active.scope, patient)
            visits = scores.visits(connection, active.scope, [patient], MOST_POINTS)
        trend = trends_of(active, context.runtime.library, visits)[patient]
        followed = PatientTrend(patient, trend, visits[patient], None)
        return _explained(context, active, followed) if explain else followed

    followed = await context.run_short(follow)
    return Prepared(followed, context.audit(Action.READ_TREND, model, [(patient, None)]))


def _explained(context: Context, active: ActiveModel, followed: PatientTrend) -> PatientTrend:
    for score in reversed(followed.scores):
        with suppress(InvalidInput):
            case = replace(
                context.runtime.library.case_of(score, active.bundle), patient_id=followed.patient_id
            )
            [today] = active.model.predict([case], leave_own_out=True)
            [why] = active.model.explain([case], leave_own_out=True)
            return replace(followed, explanation=why, explained=(score, today))
    return followed


@dataclass(frozen=True)
class _History:
    scores: Sequence[Score]
    # For each score, its case or the reason that today's model cannot take it.
    readings: Sequence[Case | InvalidInput]
    # The baseline and the latest visit, cut down to the features that both have. Empty without such a pair.
    compared: Sequence[Case]

    @property
    def cases(self) -> list[Case]:
        return [*(reading for reading in self.readings if isinstance(reading, Case)), *self.compared]


def trends_of(
    active: ActiveModel, library: Library, visits: Mapping[str, Sequence[Score]]
) -> dict[str, Trend]:
    """All of the patients' visits are scored as one batch, each without that patient's own samples."""
    histories = {patient: _history(active, library, patient, scores) for patient, scores in visits.items()}
    cases = [case for history in histories.values() for case in history.cases]
    predictions = iter(active.model.predict(cases, leave_own_out=True))
    return {
        patient: _trend(active, history, [next(predictions) for _ in history.cases])
        for patient, history in histories.items()
    }


def _history(active: ActiveModel, library: Library, patient_id: str, scores: Sequence[Score]) -> _History:
    readings: list[Case | InvalidInput] = []
    for score in scores:
        try:
            readings.append(
                Case(library.case_of(score, active.bundle).features, {}, patient_id, score.observed_at)
            )
        except InvalidInput as error:
            readings.append(error)
    usable = {
        score.observed_at: case
        for score, case in zip(scores, readings, strict=True)
        if isinstance(case, Case)
    }
    if len(usable) < 2:
        return _History(scores, readings, ())
    times = list(usable)
    pair = usable[times[rules.baseline_of(times)]], usable[times[-1]]
    # A test that was done at only one of the visits changes what is known, and not the patient.
    shared = [
        name for name in pair[0].features if name in pair[1].features and active.spec.by_name[name].used
    ]
    compared = [replace(case, features={name: case.features[name] for name in shared}) for case in pair]
    return _History(scores, readings, compared if shared else ())


def _trend(active: ActiveModel, history: _History, predictions: Sequence[Prediction]) -> Trend:
    remaining = iter(predictions)
    points = tuple(
        _point(active, score, next(remaining) if isinstance(reading, Case) else reading)
        for score, reading in zip(history.scores, history.readings, strict=True)
    )
    course, change = _movement(active, *remaining) if history.compared else (Course.INSUFFICIENT_DATA, None)
    if change is None:
        return Trend(course, None, False, None, points)
    latest = next(point for point in reversed(points) if point.reason is None)
    alert = rules.is_alert(course, latest.tier, active.spec.outcome)
    return Trend(course, change, alert, history.compared[0].observed_at, points)


def _movement(active: ActiveModel, before: Prediction, after: Prediction) -> tuple[Course, float | None]:
    if before.level is None or after.level is None:
        return Course.INSUFFICIENT_DATA, None
    model = active.bundle.model
    course = model.task.course(before.level, after.level, model.training)
    return course, rules.change_between(before.level, after.level)


def _point(active: ActiveModel, score: Score, today: Prediction | InvalidInput) -> Point:
    then = score.prediction.figures()
    point = Point(
        score.id,
        score.observed_at,
        probability_when_scored=then.get("probability"),
        value_when_scored=then.get("value"),
    )
    if isinstance(today, InvalidInput):
        return replace(point, reason=f"Today's model cannot score this visit: {today.message}")
    now = today.figures()
    return replace(
        point,
        probability=today.probability,
        value=now.get("value"),
        interval=now.get("interval"),
        tier=active.tiers.tier_of(today.probability),
        unfamiliar=today.is_unfamiliar,
        reason=_NO_RISK if today.level is None else None,
    )
