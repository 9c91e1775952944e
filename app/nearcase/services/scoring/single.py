"""Scoring one case, and storing its score before it is answered."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.scores.score import Score
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Prepared, use_case


@dataclass(slots=True)
class SentCase:
    """A case as the caller gave it, not yet checked against a spec."""

    features: Mapping[str, object]
    patient_id: object
    observed_at: object


@use_case(Role.SCORER)
async def score_case(
    context: Context, model: str, sent: SentCase, *, explain: bool = False
) -> Prepared[Score]:
    active = await context.active_model(model)
    case = active.reader.case(sent.features, sent.patient_id, sent.observed_at)
    score = await unstored_score(context, active, case, explain=explain)
    return Prepared(score, context.audited_scores(model, [score]))


async def unstored_score(context: Context, active: ActiveModel, case: Case, *, explain: bool) -> Score:
    prediction = await context.runtime.batcher.predict(active.model, case)
    explanation = (await context.run_short(lambda: active.model.explain([case])))[0] if explain else None
    return active.new_score(case, prediction, explanation, datetime.now(UTC))
