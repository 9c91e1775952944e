"""One patient over time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.errors import InvalidInput
from nearcase.domain.scores import trend as rules
from nearcase.domain.scores.comparisons import Features, Present, Visit
from nearcase.domain.scores.prediction import UNUSED_RESULT, Explanation, Prediction
from nearcase.domain.scores.score import Score
from nearcase.domain.scores.trend import Course, Movement, Point, Trend
from nearcase.domain.scores.visit_order import in_order, replaced, time_of
from nearcase.services.models.library import Library
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.scoring.receipts import check_scored
from nearcase.store.queries import scores
from nearcase.store.queries.audit import Action

MOST_POINTS = 1000
# How many of the latest visits the rule looks at, for a trend and the worklist alike.
MOST_COMPARED = 100
_Predicted = Callable[[Features], Prediction | None]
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
    patient_id: str
    # One for each visit, the earliest first.
    scores: Sequence[Score]
    # By the score's id: its case as today's model reads it, or else why that model cannot take it.
    cases: Mapping[str, Case]
    refusals: Mapping[str, InvalidInput]
    # By the score's id: the features that today's model has lost from it.
    lost: Mapping[str, tuple[str, ...]]
    # And the score that it takes the place of.
    replaced: Mapping[str, str]
    # None where today's model can take no visit.
    present: Present | None

    def to_score(self) -> Iterator[Features]:
        yield from (case.features for case in self.cases.values())
        if self.present:
            yield from (self.present.features, self.present.latest.features)
            yield from (side for one in self.present.comparisons for side in (one.before, one.after))


@use_case(Role.SCORER)
async def trend_of(
    context: Context, model: str, patient_id: str, *, explain: bool = False
) -> Prepared[PatientTrend]:
    """The patient's visits, scored again under today's model and memory."""
    active, patient = await context.active_model(model), context.patient(patient_id)

    def follow() -> PatientTrend:
        with context.runtime.database.reading() as connection:
            check_scored(connection, active.scope, patient)
            shown = compared = scores.visits(connection, active.scope, [patient], MOST_POINTS)[patient]
            if len(shown) > MOST_COMPARED:
                compared = scores.visits(connection, active.scope, [patient], MOST_COMPARED)[patient]
        history = _history(active, context.runtime.library, patient, shown, compared)
        [trend] = _trends(active, [history])
        return PatientTrend(patient, trend, history.scores, _explained(active, history) if explain else None)

    return Prepared(await context.run_short(follow), context.audit(Action.READ_TREND, model, patient))


def trends_of(
    active: ActiveModel, library: Library, visits: Mapping[str, Sequence[Score]]
) -> dict[str, Trend]:
    """Each patient's trend, from their stored scores in order of arrival."""
    histories = [_history(active, library, patient, scores, scores) for patient, scores in visits.items()]
    return dict(zip(visits, _trends(active, histories), strict=True))


def _history(
    active: ActiveModel, library: Library, patient_id: str, shown: Sequence[Score], compared: Sequence[Score]
) -> _History:
    ordered, cases, refusals = in_order(shown, active.reader.zone), {}, {}
    for score in ordered:
        try:
            cases[score.id] = Case(
                library.case_of(score, active.bundle).features, {}, patient_id, score.observed_at
            )
        except InvalidInput as error:
            refusals[score.id] = error
    lost = {score.id: library.lost_from(score, active.bundle) for score in ordered}
    usable = cases.keys() & {score.id for score in compared}
    visits = [
        Visit(score.id, time_of(score), _used(active, cases[score.id].features))
        for score in ordered
        if score.id in usable
    ]
    present = Present.of(visits) if visits else None
    return _History(patient_id, ordered, cases, refusals, lost, replaced(shown), present)


def _used(active: ActiveModel, features: Features) -> Features:
    return {name: value for name, value in features.items() if active.spec.by_name[name].used}


def _explained(active: ActiveModel, history: _History) -> ExplainedVisit | None:
    for score in reversed(history.scores):
        if case := history.cases.get(score.id):
            [today] = active.model.predict([case], leave_own_out=True)
            [why] = active.model.explain([case], leave_own_out=True)
            unused = tuple(notice for notice in score.prediction.warnings if notice.code == UNUSED_RESULT)
            return ExplainedVisit(score, replace(today, warnings=unused + today.warnings), why)
    return None


def _trends(active: ActiveModel, histories: Sequence[_History]) -> list[Trend]:
    """A trend for each history. All is scored as one batch, each case once, without its patient's samples."""
    cases = {
        (history.patient_id, frozenset(features.items())): Case(features, {}, history.patient_id)
        for history in histories
        for features in history.to_score()
    }
    scorable = {key: case for key, case in cases.items() if active.reader.has_score(case.features)}
    found = dict(
        zip(scorable, active.model.predict(list(scorable.values()), leave_own_out=True), strict=True)
    )

    def predicted(patient_id: str, features: Features) -> Prediction | None:
        return found.get((patient_id, frozenset(features.items())))

    return [_trend(active, history, partial(predicted, history.patient_id)) for history in histories]


def _trend(active: ActiveModel, history: _History, predicted: _Predicted) -> Trend:
    points = tuple(_point(active, history, score, predicted) for score in history.scores)
    outcome, present = active.spec.outcome, history.present
    if not (present and (movements := list(_movements(active, present, predicted)))):
        return Trend(Course.INSUFFICIENT_DATA, None, False, None, points, outcome.horizon)
    telling = rules.telling(movements, active.bundle.model.task.lower_is_worse)
    compared, last = telling.comparison, list(history.cases.values())[-1]
    now = filter(None, (predicted(present.features), predicted(present.latest.features)))
    risk = max(filter(None, (one.probability for one in now)), default=None)
    return Trend(
        telling.course,
        telling.change,
        rules.is_alert(telling.course, active.tiers.tier_of(risk), outcome),
        history.cases[compared.score_id].observed_at,
        points,
        outcome.horizon,
        compared_with=compared.score_id,
        left_out=tuple(name for name in active.spec.by_name if name in compared.left_out),
        carried_forward=tuple(name for name in compared.after if name not in last.features),
        alert_probability=risk,
    )


def _movements(active: ActiveModel, present: Present, predicted: _Predicted) -> Iterator[Movement]:
    model = active.bundle.model
    for one in present.comparisons:
        before, after = predicted(one.before), predicted(one.after)
        if before and after and before.level is not None and after.level is not None:
            course = model.task.course(before.level, after.level, model.training)
            yield Movement(one, course, rules.change_between(before.level, after.level))


def _point(active: ActiveModel, history: _History, score: Score, predicted: _Predicted) -> Point:
    today = history.refusals.get(score.id) or predicted(history.cases[score.id].features)
    then = score.prediction.figures()
    point = Point(
        score.id,
        score.observed_at,
        probability_when_scored=then.get("probability"),
        value_when_scored=then.get("value"),
        lost=history.lost[score.id],
        replaces=history.replaced.get(score.id),
        unused_result=score.prediction.has_unused_result,
    )
    if not isinstance(today, Prediction):
        cause = today.message if today else "its equation gives no result for these values."
        return replace(point, reason=f"Today's model cannot score this visit: {cause}")
    return replace(
        point,
        probability=today.probability,
        value=today.figures().get("value"),
        interval=today.interval,
        tier=active.tiers.tier_of(today.probability, point.unused_result),
        unfamiliar=today.is_unfamiliar,
        reason=_NO_RISK if today.level is None else None,
    )
