"""Patients' visits under today's model, and the course that the trend rule finds in them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nearcase.domain.cases.case import Case
from nearcase.domain.errors import InvalidInput
from nearcase.domain.scores import trend as rules
from nearcase.domain.scores.comparisons import Features, Present, Visit
from nearcase.domain.scores.prediction import Prediction
from nearcase.domain.scores.trend import Movement
from nearcase.domain.scores.visit_order import in_order, time_of
from nearcase.features.memory.active_model import ActiveModel
from nearcase.features.models.bundles import BundleCache
from nearcase.features.patients.queries.visits import StoredVisit

# How many of the latest visits the rule looks at, for a trend and the worklist alike.
MOST_COMPARED = 100
_NO_RISK = "This model names no healthy class, so it gives no single risk to follow."


@dataclass(slots=True)
class Reading:
    """A visit as today's model takes it."""

    stored: StoredVisit
    # In today's names and units. Empty if there is a refusal.
    features: Features
    # The features that today's model has lost from it.
    lost: tuple[str, ...] = ()
    refusal: InvalidInput | None = None
    level: float | None = None
    # Whether today's model made the stored prediction, and so need not be asked again.
    is_current: bool = False
    rescored: Prediction | None = None

    @property
    def prediction(self) -> Prediction | None:
        return self.stored.prediction() if self.is_current else self.rescored

    @property
    def reason(self) -> str | None:
        """Why it has no level."""
        if self.is_current or self.rescored:
            return _NO_RISK if self.level is None else None
        cause = self.refusal.message if self.refusal else "its equation gives no result for these values."
        return f"Today's model cannot score this visit: {cause}"


@dataclass(slots=True)
class History:
    patient_id: str
    # One for each visit, the earliest first.
    readings: Sequence[Reading]
    # None where today's model can take no visit.
    present: Present | None = None
    # The comparison that decides the course, if there is any.
    telling: Movement | None = None
    # With that, the risk whose tier decides the alert.
    alert_probability: float | None = None

    def reading_of(self, visit: Visit) -> Reading:
        return next(one for one in self.readings if one.stored.id == visit.score_id)


@dataclass
class _Predictions:
    """Today's predictions, each made once and without its patient's own samples."""

    active: ActiveModel
    _found: dict[tuple[str, frozenset[object]], Prediction] = field(default_factory=dict)

    def make(self, wanted: Iterable[tuple[str, Features]]) -> None:
        keyed = {(patient, frozenset(features.items())): features for patient, features in wanted}
        cases = {
            key: Case(features, {}, key[0])
            for key, features in keyed.items()
            if key not in self._found and self.active.reader.has_score(features)
        }
        if cases:
            self._found.update(
                zip(cases, self.active.model.predict([*cases.values()], leave_own_out=True), strict=True)
            )

    def of(self, patient_id: str, features: Features) -> Prediction | None:
        return self._found.get((patient_id, frozenset(features.items())))

    def level(self, patient_id: str, features: Features, alike: Visit) -> float | None:
        if features == alike.features:
            return alike.level
        prediction = self.of(patient_id, features)
        return prediction.level if prediction else None


def histories_of(
    active: ActiveModel,
    bundles: BundleCache,
    received: Mapping[str, Sequence[StoredVisit]],
    compared: Collection[str] | None = None,
) -> list[History]:
    """Each patient's history, from scores in order of arrival. The rule sees those `compared`, or all."""
    histories = [_read(active, bundles, patient, visits) for patient, visits in received.items()]
    predictions = _Predictions(active)
    outdated = [
        (history.patient_id, one)
        for history in histories
        for one in history.readings
        if not (one.is_current or one.refusal)
    ]
    predictions.make((patient, one.features) for patient, one in outdated)
    for patient, one in outdated:
        one.rescored = predictions.of(patient, one.features)
        one.level = one.rescored.level if one.rescored else None

    unused = frozenset(feature.name for feature in active.spec.features if not feature.used)
    for history in histories:
        visits = [
            Visit(one.stored.id, time_of(one.stored), _without(unused, one.features), one.level)
            for one in history.readings
            if not one.refusal and (compared is None or one.stored.id in compared)
        ]
        history.present = Present.of(visits) if visits else None
    predictions.make(
        (history.patient_id, features)
        for history in histories
        if history.present
        for features in history.present.unscored()
    )
    for history in histories:
        _find_course(active, history, predictions)
    return histories


def _read(
    active: ActiveModel, bundles: BundleCache, patient_id: str, received: Sequence[StoredVisit]
) -> History:
    # A stored prediction may rest on the patient's own samples, which a trend leaves out.
    current = None if active.model.remembers(patient_id) else active.fit
    readings = [
        Reading(visit, visit.features, level=visit.level, is_current=True)
        if current and visit.fit == current
        else _converted(active, bundles, visit)
        for visit in in_order(received, active.reader.zone)
    ]
    return History(patient_id, readings)


def _converted(active: ActiveModel, bundles: BundleCache, visit: StoredVisit) -> Reading:
    if visit.version == active.bundle.version:
        return Reading(visit, visit.features)
    score = visit.score()
    lost = tuple(
        one.feature for one in bundles.converter(visit.version, active.bundle).losses(visit.features)
    )
    try:
        return Reading(visit, bundles.convert_case(score.case, visit.version, active.bundle).features, lost)
    except InvalidInput as refusal:
        return Reading(visit, {}, lost, refusal)


def _without(unused: frozenset[str], features: Features) -> Features:
    return {name: value for name, value in features.items() if name not in unused} if unused else features


def _find_course(active: ActiveModel, history: History, predictions: _Predictions) -> None:
    present, task = history.present, active.bundle.model.task
    if present and (movements := [*_movements(active, history.patient_id, present, predictions)]):
        history.telling = rules.telling(movements, task.lower_is_worse)
        if task.has_tiers:
            with_carried = predictions.level(history.patient_id, present.features, present.latest)
            history.alert_probability = max(filter(None, (with_carried, present.latest.level)), default=None)


def _movements(
    active: ActiveModel, patient_id: str, present: Present, predictions: _Predictions
) -> Iterator[Movement]:
    model = active.bundle.model
    for one in present.comparisons:
        before = predictions.level(patient_id, one.before, one.visit)
        after = predictions.level(patient_id, one.after, present.latest)
        if before is not None and after is not None:
            course = model.task.course(before, after, model.training)
            yield Movement(one, course, rules.change_between(before, after))
