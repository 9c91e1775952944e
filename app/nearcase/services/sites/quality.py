"""Whether the model stays right at a site, judged by the scores on its receipts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from math import nan
from typing import NamedTuple

import numpy as np

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Value
from nearcase.domain.cases.cohort import encode
from nearcase.domain.errors import InvalidInput
from nearcase.domain.outcomes.not_counted import Exclusion, NotCounted
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Outcome
from nearcase.domain.spec.horizon import Horizon
from nearcase.evaluation.forecasts import forecasts_for
from nearcase.evaluation.monitoring.drift import Reference, ScoreLog
from nearcase.evaluation.monitoring.quality import Quality, judge_quality
from nearcase.services.models.library import Library
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.sites.standing import Standings, readable
from nearcase.store.engine.database import Connection
from nearcase.store.queries import outcomes, scores
from nearcase.store.queries.audit import Action
from nearcase.store.queries.memory import StoredSample

_RECENT_SCORES = 5000
_BLOCK = 5000
# The fields of ScoreLog that hold one value for each score.
_FACTS = [
    ("times", float),
    ("patients", np.int64),
    ("unfamiliar", bool),
    ("current", bool),
    ("outcomes", float),
    ("days", float),
]


class _Entry(NamedTuple):
    score: Score
    # The identifier that the score is filed under.
    patient_id: str | None
    # NaN unless it counts.
    outcome: Value
    days: float | None = None


@use_case(Role.STEWARD)
async def quality_of(context: Context, model: str) -> Prepared[Quality]:
    active, library = await context.active_model(model), context.runtime.library

    def judge() -> Quality:
        remembered = library.memory_of(active.scope, active.stamp.memory_version, active.bundle)
        left_out: Counter[Exclusion] = Counter()
        with context.runtime.database.reading() as connection:
            standings = Standings.of(
                readable(outcomes.of_scope(connection, active.scope), active, library), active
            )
            log = _log(
                active, library, _entries(connection, active, library, remembered, standings, left_out)
            )
            recorded = outcomes.count(connection, active.scope)
        newest = sum(one.added_in == remembered[-1].added_in for one in remembered)
        site = active.model
        judged = judge_quality(
            active.spec,
            site.model.task,
            site.model.training,
            log,
            Reference.of(active.bundle.model.training, site.samples, newest, site.options.prevalence),
        )
        # What is left could not be read, or compared, in today's model's terms.
        left_out[Exclusion.OTHER_OUTCOME] = recorded - judged.outcomes - left_out.total()
        return replace(judged, waiting=standings.waiting, not_counted=NotCounted.of(left_out))

    quality = await context.run_long(judge)
    return Prepared(quality, context.audit(Action.READ_QUALITY, model))


def _entries(
    connection: Connection,
    active: ActiveModel,
    library: Library,
    remembered: Sequence[StoredSample],
    standings: Standings,
    left_out: Counter[Exclusion],
) -> Iterator[_Entry]:
    """Every score whose outcome counts, and the newest of the others, which show drift."""
    recent = {one.score.id: one for one in scores.newest(connection, active.scope, _RECENT_SCORES)}
    known_from = {
        (one.sample.case.patient_id, one.sample.case.observed_at): one.added_in for one in remembered
    }
    recorded = readable(outcomes.of_scope(connection, active.scope), active, library)
    for one, outcome, days in standings.forecasts(recorded, left_out):
        # A visit that the memory already held, outcome and all, was scored after its outcome.
        added_in = known_from.get((one.patient_id, one.score.observed_at)) if one.patient_id else None
        if added_in is None or added_in > one.score.model.memory_version:
            recent.pop(one.score.id, None)
            yield _Entry(one.score, one.patient_id, outcome, days)
        else:
            left_out[Exclusion.ALREADY_REMEMBERED] += 1
    yield from (_Entry(one.score, one.patient_id, nan) for one in recent.values())


def _log(active: ActiveModel, library: Library, entries: Iterator[_Entry]) -> ScoreLog:
    outcome, task = active.spec.outcome, active.bundle.model.task
    kind, positions = forecasts_for(outcome), {each.name: at for at, each in enumerate(outcome.classes)}
    unjudged = [nan] * kind.width(task)

    @cache
    def is_comparable(version: str) -> bool:
        return _predict_alike(library.bundle(active.scope.model, version).spec.outcome, outcome)

    def forecast_of(score: Score) -> Sequence[float]:
        return (is_comparable(score.model.version) and kind.from_receipt(task, score.prediction)) or unjudged

    patients: dict[object, int] = {}
    rows, facts, forecasts = [encode(active.spec, [])], [np.empty(0, _FACTS)], [np.empty((0, len(unjudged)))]
    while block := list(islice(entries, _BLOCK)):
        rows.append(encode(active.spec, [_features(active, library, entry.score) for entry in block]))
        forecasts.append(np.array([forecast_of(entry.score) for entry in block]))
        found = [
            (
                entry.score.observed_at.timestamp(),
                patients.setdefault(entry.patient_id or (entry.score.id,), len(patients)),
                entry.score.prediction.is_unfamiliar,
                entry.score.model == active.stamp,
                positions[entry.outcome] if isinstance(entry.outcome, str) else entry.outcome,
                nan if entry.days is None else entry.days,
            )
            for entry in block
        ]
        facts.append(np.array(found, _FACTS))
    table = np.concatenate(facts)
    return ScoreLog(
        np.concatenate(rows), np.concatenate(forecasts), **{name: table[name] for name, _ in _FACTS}
    )


def _predict_alike(then: Outcome, now: Outcome) -> bool:
    """Whether an earlier version's scores are in today's terms. What is left unsaid agrees."""
    spans = {horizon.days for each in (then, now) if (horizon := Horizon.parse(each.horizon))}
    return then.task == now.task and len(spans) < 2 and len({then.unit, now.unit} - {None}) < 2


def _features(active: ActiveModel, library: Library, score: Score) -> Mapping[str, Value]:
    """The score's features as today's model reads them, or none, which puts it in no subgroup."""
    try:
        return library.case_of(score, active.bundle).features
    except InvalidInput:
        return {}
