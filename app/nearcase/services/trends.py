"""One patient over time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput
from nearcase.domain.prediction import Explanation, Prediction
from nearcase.domain.score import Score
from nearcase.domain.trend import Trend
from nearcase.services.call import Call, use_case
from nearcase.services.receipts import check_scored
from nearcase.services.rescoring import trends_of
from nearcase.services.served import Served
from nearcase.store import scores
from nearcase.store.audit import Action

MOST_POINTS = 1000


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
async def trend_of(call: Call, model: str, patient_id: str, *, explain: bool = False) -> PatientTrend:
    served, patient = await call.served(model), call.patient(patient_id)

    def follow() -> PatientTrend:
        with call.runtime.database.reading() as connection:
            check_scored(connection, served.scope, patient)
            visits = scores.visits(connection, served.scope, [patient], MOST_POINTS)
        trend = trends_of(served, call.runtime.library, visits)[patient]
        followed = PatientTrend(patient, trend, visits[patient], None)
        return _explained(call, served, followed) if explain else followed

    followed = await call.runtime.briefly(follow)
    await call.audit(Action.READ_TREND, model, [(patient, None)])
    return followed


def _explained(call: Call, served: Served, followed: PatientTrend) -> PatientTrend:
    for score in reversed(followed.scores):
        with suppress(InvalidInput):
            case = replace(call.runtime.library.case_of(score, served.bundle), patient_id=followed.patient_id)
            [today] = served.model.predict([case], leave_own_out=True)
            [why] = served.model.explain([case], leave_own_out=True)
            return replace(followed, explanation=why, explained=(score, today))
    return followed
