"""Scoring one case, sent as such or picked from a patient's record, and storing it before it is answered."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Generic, Protocol, TypeVar

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Spec
from nearcase.domain.spec.codes import RecordRefusal, UnmatchedCode
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit
from nearcase.features.memory.active_model import ActiveModel, active_model
from nearcase.features.memory.batcher import Batcher
from nearcase.features.receipts import queries as receipt_queries
from nearcase.features.scores.replacing import REPLACES_SCORE, Replacements
from nearcase.features.scores.storing import store_scores
from nearcase.features.terminology.unmatched import count_refused, count_unmatched
from nearcase.runtime.context import Context
from nearcase.runtime.unit_of_work import UnitOfWork, use_case

# A record up to this size is read in moments, so it need not wait behind its site's uploads.
_SHORT_BYTES = 1_000_000
# As the caller gave them, not yet checked against a spec.
Features = Mapping[str, object]


@use_case(Role.SCORER, is_prompt=True)
async def score_case(
    work: UnitOfWork, model: str, features: Features, patient_id: object, observed_at: object, explain: bool
) -> Score:
    active = await active_model(work, model)
    case = active.reader.case(features, patient_id, observed_at)
    score = await _unstored_score(work, active, case, explain=explain)
    if case.observed_at:
        score = await _with_what_it_replaces(work, score)
    store_scores(work, model, [score])
    return score


async def _with_what_it_replaces(context: Context, score: Score) -> Score:
    return (await Replacements.of(context, score.model.name, [score.case])).noted(score)


async def _unstored_score(context: Context, active: ActiveModel, case: Case, *, explain: bool) -> Score:
    prediction = await context.runtime[Batcher].predict(active.model, case)
    explanation = (await context.run_short(lambda: active.model.explain([case])))[0] if explain else None
    return active.new_score(case, prediction, explanation, datetime.now(UTC))


class HoldsCase(Protocol):
    @property
    def case(self) -> Case: ...

    @property
    def warnings(self) -> tuple[Notice, ...]: ...

    @property
    def remarks(self) -> tuple[Notice, ...]: ...

    @property
    def unmatched(self) -> tuple[UnmatchedCode, ...]: ...


C = TypeVar("C", bound=HoldsCase)
# Takes the model's reader, and the identifier system that the site names its patients by.
ReadRecord = Callable[[CaseReader, str | None], C]


@dataclass(frozen=True)
class Assessed(Generic[C]):
    spec: Spec
    extract: C
    score: Score


@use_case(Role.SCORER, is_prompt=True)
async def assess(work: UnitOfWork, model: str, read: ReadRecord[C], size: int) -> Assessed[C]:
    """A new score of the case that `read` finds in a record of `size` bytes."""
    assessed = await _assessed(work, model, read, size, explain=False)
    return await _store(work, assessed)


async def _store(work: UnitOfWork, assessed: Assessed[C]) -> Assessed[C]:
    score = await _with_what_it_replaces(work, assessed.score)
    count_unmatched(work, score.model.name, assessed.extract.unmatched)
    store_scores(work, score.model.name, [score])
    return replace(assessed, score=score)


@use_case(Role.SCORER, is_prompt=True)
async def assess_on_view(work: UnitOfWork, model: str, read: ReadRecord[C], size: int) -> Assessed[C]:
    """A score with drivers. Records are viewed often, so a repeat of a stored score takes its id."""
    assessed = await _assessed(work, model, read, size, explain=True)
    score = assessed.score
    patient = work.patient(score.case.patient_id)
    old = await work.read(receipt_queries.at, work.scope(model), patient, score.observed_at)
    if old and _identity(old) == _identity(score):
        audit(work, Action.READ_RECEIPT, model, patient, detail=old.id)
        return replace(assessed, score=replace(score, id=old.id))
    return await _store(work, assessed)


def _identity(score: Score) -> tuple[object, ...]:
    warnings = [notice for notice in score.prediction.warnings if notice.code != REPLACES_SCORE]
    return score.case.features, score.model, score.tiers, warnings, score.remarks


async def _assessed(
    work: UnitOfWork, model: str, read: ReadRecord[C], size: int, *, explain: bool
) -> Assessed[C]:
    active = await active_model(work, model)
    run = work.run_short if size <= _SHORT_BYTES else work.run_long
    try:
        extract = await run(lambda: read(active.reader, work.site.patient_id_system))
    except RecordRefusal as refusal:
        if refusal.unmatched:
            await count_refused(work.context, model, refusal.unmatched)
        raise
    score = await _unstored_score(work, active, extract.case, explain=explain)
    prediction = replace(score.prediction, warnings=extract.warnings + score.prediction.warnings)
    return Assessed(active.spec, extract, replace(score, prediction=prediction, remarks=extract.remarks))
