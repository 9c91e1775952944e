"""Following patients through their visits: each visit's case and prediction, and where that leaves them.

A patient is followed from their first visit, or from a `Checkpoint`. Both give the same result.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from nearcase.domain.cases.case import Case, Value
from nearcase.domain.errors import InvalidInput
from nearcase.domain.patients.carry_forward import CarryForward, KnownValues, known_after
from nearcase.domain.patients.trend import Baseline, Baselines, Movement, add_baseline
from nearcase.domain.patients.visits import Visit, order_visits
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Prediction
from nearcase.domain.spec import Kind

_Values = tuple[Value | None, ...]


class Checkpoint(NamedTuple):
    """A patient's latest visit, and all that it and later ones need of those before it."""

    latest: Visit
    known: KnownValues
    baselines: Baselines
    # The latest `observed_at` of the earlier visits, and the latest `scored_at` of any.
    observed_until: datetime | None
    scored_until: datetime

    def admits(self, observed_at: datetime) -> bool:
        """Whether a new visit at this time would follow the latest, or take its place."""
        latest = self.latest.observed_at
        return observed_at == latest or observed_at > max(latest, self.observed_until or latest)


@dataclass(slots=True)
class Step:
    """A visit, and what today's model makes of it: a case and its prediction, or else a refusal."""

    visit: Visit
    # A new visit that is refused is not stored, and so leaves no trace in the history.
    is_new: bool = False
    refusal: InvalidInput | None = None
    case: Case | None = None
    prediction: Prediction | None = None
    # The visit of the same time whose place it takes.
    replaces: Visit | None = None

    @property
    def level(self) -> float | None:
        return self.prediction.level if self.prediction else None


@dataclass(slots=True)
class History:
    patient_id: str | None
    # In order of arrival. With `start`, they begin with its latest visit.
    received: list[Step]
    start: Checkpoint | None = None
    # `Follower` fills in the rest. There is one step for each time, the earliest first.
    steps: list[Step] = field(default_factory=list)
    # The last step's visit, what was known before it, and the baselines before it and with it.
    latest: Visit | None = None
    known: KnownValues = field(default_factory=dict)
    earlier_baselines: Baselines = ()
    baselines: Baselines = ()
    movements: list[Movement] = field(default_factory=list)

    def checkpoint(self) -> Checkpoint:
        """Where a history that has a step ends."""
        observed = [step.visit.observed_at for step in self.steps[:-1]]
        scored = [step.visit.scored_at for step in self.steps]
        if self.start:
            observed += filter(None, [self.start.observed_until])
            scored.append(self.start.scored_until)
        assert self.latest is not None
        return Checkpoint(
            self.latest, self.known, self.earlier_baselines, max(observed, default=None), max(scored)
        )


class Follower:
    """Built once for a site's model. `predict` must leave out each case's own patient."""

    def __init__(self, reader: CaseReader, predict: Callable[[Sequence[Case]], Sequence[Prediction]]) -> None:
        spec, self._reader, self._predict = reader.spec, reader, predict
        self.carry = CarryForward(reader)
        self.names = tuple(feature.name for feature in spec.features if feature.used)
        # An assumed "no" is a finding, so a later "yes" is a change. An assumed number is a test not yet done.
        assumed = spec.equation.assumed if spec.equation and spec.is_equation else ()
        self._assumed = {name: value for name, value in assumed if spec.by_name[name].kind is not Kind.NUMBER}

    def score(self, histories: Sequence[History]) -> None:
        """Gives every step its case and prediction, or its refusal."""
        for history in histories:
            self._make_cases(history)
        steps = [step for history in histories for step in history.received if step.case]
        if steps:
            for step, prediction in zip(
                steps, self._predict([one.case for one in steps if one.case]), strict=True
            ):
                step.prediction = prediction

    def follow(self, histories: Sequence[History]) -> None:
        """Scores the histories, and compares each patient's present with their baselines."""
        self.score(histories)
        histories = [history for history in histories if history.patient_id is not None]
        for history in histories:
            self._make_baselines(history)
        pairs = [list(self._shared(history)) for history in histories]
        # A side that keeps all its features has its level already.
        wanted = {
            (history.patient_id, values): self._case(history, values)
            for history, shared in zip(histories, pairs, strict=True)
            for baseline, before, after in shared
            for values, whole in ((before, baseline), (after, history.baselines[-1]))
            if values is not whole.values
        }
        cases = {key: case for key, case in wanted.items() if self._reader.has_score(case.features)}
        predictions = self._predict(list(cases.values())) if cases else ()
        levels = {key: one.level for key, one in zip(cases, predictions, strict=True)}
        for history, shared in zip(histories, pairs, strict=True):
            for baseline, before, after in shared:
                present = history.baselines[-1]
                old = (
                    baseline.level if before is baseline.values else levels.get((history.patient_id, before))
                )
                new = present.level if after is present.values else levels.get((history.patient_id, after))
                if old is not None and new is not None:
                    history.movements.append(Movement(baseline, old, new))

    def _make_cases(self, history: History) -> None:
        received, known = history.received, history.start.known if history.start else {}
        for positions in order_visits([step.visit for step in received], self._reader.zone):
            standing: tuple[Step, Visit] | None = None
            for step in map(received.__getitem__, positions):
                visit, earlier = step.visit, standing[1] if standing else None
                # A later request for the same time is a correction, but one table's rows are parts of a visit.
                if earlier and earlier.scored_at == visit.scored_at and not visit.is_alone:
                    self._make_case(step, known_after(known, earlier), history.patient_id)
                    visit = visit._replace(values=earlier.values | visit.values)
                else:
                    self._make_case(step, known, history.patient_id)
                if not (step.is_new and step.refusal):
                    step.replaces, standing = earlier, (step, visit)
            if standing:
                history.steps.append(standing[0])
                history.known, history.latest, known = known, standing[1], known_after(known, standing[1])

    def _make_case(self, step: Step, known: KnownValues, patient_id: str | None) -> None:
        if step.refusal is None:
            try:
                case = self.carry.case_at(known, step.visit, patient_id)
                self._reader.check_scorable(case.features)
                step.case = case
            except InvalidInput as refusal:
                step.refusal = refusal.with_traceback(None)

    def _make_baselines(self, history: History) -> None:
        history.baselines = history.start.baselines if history.start else ()
        for step in history.steps:
            history.earlier_baselines, visit = history.baselines, step.visit
            if step.case and (level := step.level) is not None:
                features = {**self._assumed, **step.case.features} if self._assumed else step.case.features
                values = tuple(map(features.get, self.names))
                new = Baseline(visit.score_id, visit.observed_at, visit.at, level, values, visit.lost)
                history.baselines = add_baseline(history.baselines, new)

    def _shared(self, history: History) -> Iterator[tuple[Baseline, _Values, _Values]]:
        """Each baseline, with its values and the present ones, cut down to the features that both have.

        A test that only one of them has changes what is known, and not the patient.
        """
        if not history.baselines:
            return
        *earlier, present = history.baselines
        # Where every visit repeats the first, that is the one to compare with.
        is_repeated = (
            next(one for one in reversed(history.steps) if one.case).visit.score_id != present.score_id
        )
        for baseline in earlier or [present] * is_repeated:
            before, after = _among(baseline.values, present.values), _among(present.values, baseline.values)
            if before.count(None) < len(before):
                yield baseline, before, after

    def _case(self, history: History, values: _Values) -> Case:
        features = {name: value for name, value in zip(self.names, values, strict=True) if value is not None}
        return Case(features, {}, history.patient_id)


def _among(values: _Values, other: _Values) -> _Values:
    """The values of the features that the other has too. It is the same object if that is all of them."""
    if None not in other:
        return values
    shared = tuple([None if theirs is None else own for own, theirs in zip(values, other, strict=True)])
    return values if shared == values else shared
