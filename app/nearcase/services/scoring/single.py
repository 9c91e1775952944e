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
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.scoring.replacing import REPLACES_SCORE, Replacements
from nearcase.services.terms.unmatched import count_refused, counting
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.scoring import scores

# A record up to this size is read in moments, so it need not wait behind its site's uploads.
_SHORT_BYTES = 1_000_000
# As the caller gave them, not yet checked against a spec.
Features = Mapping[str, object]


@use_case(Role.SCORER, is_prompt=True)
async def score_case(
    context: Context, model: str, features: Features, patient_id: object, observed_at: object, explain: bool
) -> Prepared[Score]:
    active = await context.active_model(model)
    case = active.reader.case(features, patient_id, observed_at)
    score = await _unstored_score(context, active, case, explain=explain)
    if case.observed_at:
        score = await _with_what_it_replaces(context, score)
    return Prepared(score, context.audited_scores(model, [score]))


async def _with_what_it_replaces(context: Context, score: Score) -> Score:
    return (await Replacements.of(context, score.model.name, [score.case])).noted(score)


async def _unstored_score(context: Context, active: ActiveModel, case: Case, *, explain: bool) -> Score:
    prediction = await context.runtime.batcher.predict(active.model, case)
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
async def assess(context: Context, model: str, read: ReadRecord[C], size: int) -> Prepared[Assessed[C]]:
    """A new score of the case that `read` finds in a record of `size` bytes."""
    assessed = await _assessed(context, model, read, size, explain=False)
    return await _to_store(context, assessed)


async def _to_store(context: Context, assessed: Assessed[C]) -> Prepared[Assessed[C]]:
    score = await _with_what_it_replaces(context, assessed.score)
    model = score.model.name
    write = counting(context.scope(model), assessed.extract.unmatched)
    return Prepared(replace(assessed, score=score), context.audited_scores(model, [score]), write)


@use_case(Role.SCORER, is_prompt=True)
async def assess_on_view(
    context: Context, model: str, read: ReadRecord[C], size: int
) -> Prepared[Assessed[C]]:
    """A score with drivers. Records are viewed often, so a repeat of a stored score takes its id."""
    assessed = await _assessed(context, model, read, size, explain=True)
    score = assessed.score
    patient = context.patient(score.case.patient_id)
    old = await context.read(scores.at, context.scope(model), patient, score.observed_at)
    if old and _grounds(old) == _grounds(score):
        repeated = replace(assessed, score=replace(score, id=old.id))
        return Prepared(repeated, context.audit(Action.READ_RECEIPT, model, patient, detail=old.id))
    return await _to_store(context, assessed)


def _grounds(score: Score) -> tuple[object, ...]:
    warnings = [notice for notice in score.prediction.warnings if notice.code != REPLACES_SCORE]
    return score.case.features, score.model, score.tiers, warnings, score.remarks


async def _assessed(
    context: Context, model: str, read: ReadRecord[C], size: int, *, explain: bool
) -> Assessed[C]:
    active = await context.active_model(model)
    run = context.run_short if size <= _SHORT_BYTES else context.run_long
    try:
        extract = await run(lambda: read(active.reader, context.site.patient_id_system))
    except RecordRefusal as refusal:
        await count_refused(context, model, refusal.unmatched)
        raise
    score = await _unstored_score(context, active, extract.case, explain=explain)
    prediction = replace(score.prediction, warnings=extract.warnings + score.prediction.warnings)
    return Assessed(active.spec, extract, replace(score, prediction=prediction, remarks=extract.remarks))
