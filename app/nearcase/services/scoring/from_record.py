"""Scoring a patient's chart: a record from which a case must first be picked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Spec
from nearcase.services.runtime.context import Call, use_case
from nearcase.services.scoring.single import new_score
from nearcase.store.queries import scores
from nearcase.store.queries.audit import Action
from nearcase.store.scope import Scope

# A record up to this size is read in moments, so it need not wait behind its site's uploads.
_BRIEF_BYTES = 1_000_000


class HoldsCase(Protocol):
    @property
    def case(self) -> Case: ...


C = TypeVar("C", bound=HoldsCase)


@dataclass(frozen=True)
class Assessed(Generic[C]):
    spec: Spec
    chart: C
    score: Score


@use_case(Role.SCORER)
async def assess(call: Call, model: str, read: Callable[[CaseReader], C], size: int) -> Assessed[C]:
    """`read` works through `size` bytes, off the event loop. It runs again if the model changes meanwhile."""
    assessed = await _assessed(call, model, read, size, explain=False)
    await call.commit(call.records(Action.SCORE, model, scores=[assessed.score], result=assessed))
    return assessed


@use_case(Role.SCORER)
async def open_chart(call: Call, model: str, read: Callable[[CaseReader], C], size: int) -> Assessed[C]:
    """As `assess`, with drivers. Charts are opened often, so a score that says nothing new is not stored."""
    assessed = await _assessed(call, model, read, size, explain=True)
    score, scope = assessed.score, Scope(call.site.name, model)
    patient = call.patient(score.case.patient_id)
    known = await call.runtime.read(lambda reading: scores.at(reading, scope, patient, score.observed_at))
    if known and (known.case.features, known.model, known.tiers) == (
        score.case.features,
        score.model,
        score.tiers,
    ):
        await call.audit(Action.READ_RECEIPT, model, [(patient, known.id)])
        return replace(assessed, score=replace(score, id=known.id))
    await call.commit(call.records(Action.SCORE, model, scores=[score]))
    return assessed


async def _assessed(
    call: Call, model: str, read: Callable[[CaseReader], C], size: int, *, explain: bool
) -> Assessed[C]:
    served = await call.served(model)
    run = call.runtime.run_short if size <= _BRIEF_BYTES else call.run_long
    chart = await run(lambda: read(served.reader))
    return Assessed(served.spec, chart, await new_score(call, served, chart.case, explain=explain))
