"""Scoring one case, and storing its score before it is answered."""

from collections.abc import Callable
from datetime import UTC, datetime

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Explanation, Prediction
from nearcase.domain.scores.score import Score, new_score_id
from nearcase.services.runtime.context import Call, use_case
from nearcase.services.runtime.model_cache import Served
from nearcase.store.queries.audit import Action


@use_case(Role.SCORER)
async def score_case(
    call: Call, model: str, read: Callable[[CaseReader], Case], *, explain: bool = False
) -> Score:
    """`read` makes the case. It is called again if the model changes meanwhile."""
    served = await call.served(model)
    score = await new_score(call, served, read(served.reader), explain=explain)
    await call.commit(call.records(Action.SCORE, model, scores=[score], result=score))
    return score


async def new_score(call: Call, served: Served, case: Case, *, explain: bool) -> Score:
    """Not yet stored."""
    prediction = await call.runtime.batcher.predict(served.model, case)
    explanation = (await call.runtime.run_short(lambda: served.model.explain([case])))[0] if explain else None
    return score_of(served, case, prediction, explanation, datetime.now(UTC))


def score_of(
    served: Served, case: Case, prediction: Prediction, explanation: Explanation | None, now: datetime
) -> Score:
    return Score(
        new_score_id(),
        case,
        case.observed_at or now,
        now,
        prediction,
        served.stamp,
        served.tiers,
        explanation,
    )
