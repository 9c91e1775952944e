"""Scoring cases, and storing each score before it is answered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from nearcase.domain.access import Role
from nearcase.domain.case import Case
from nearcase.domain.errors import InvalidInput, TooLarge
from nearcase.domain.prediction import Explanation, Prediction
from nearcase.domain.reading import CaseReader
from nearcase.domain.score import Score, new_score_id
from nearcase.domain.spec import Spec
from nearcase.services.call import Call, use_case
from nearcase.services.served import Served
from nearcase.store.audit import Action
from nearcase.store.records import Records
from nearcase.tabular.cases import TableCases

MOST_EXPLAINED = 200


@dataclass(frozen=True)
class Batch:
    spec: Spec
    sent: TableCases
    # In the order sent.
    results: Sequence[Score | InvalidInput]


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
    explanation = (await call.runtime.briefly(lambda: served.model.explain([case])))[0] if explain else None
    return _score(served, case, prediction, explanation, datetime.now(UTC))


@use_case(Role.SCORER)
async def score_batch(
    call: Call, model: str, read: Callable[[CaseReader], TableCases], *, explain: bool = False
) -> Batch:
    served = await call.served(model)

    def score_all() -> tuple[Batch, Records]:
        sent = read(served.reader)
        scores = _scores(served, [row for row in sent.rows if isinstance(row, Case)], explain)
        in_order = iter(scores)
        batch = Batch(
            served.spec, sent, [next(in_order) if isinstance(row, Case) else row for row in sent.rows]
        )
        named = sent.patient_ids or ()
        return batch, call.records(Action.SCORE, model, scores=scores, result=batch, also_named=named)

    batch, records = await call.at_length(score_all)
    await call.commit(records)
    return batch


def _scores(served: Served, cases: Sequence[Case], explain: bool) -> list[Score]:
    if explain and len(cases) > MOST_EXPLAINED:
        raise TooLarge(f"A batch with explanations holds at most {MOST_EXPLAINED} cases. Send it in parts.")
    explanations = served.model.explain(cases) if explain else [None] * len(cases)
    now = datetime.now(UTC)
    results = zip(cases, served.model.predict(cases), explanations, strict=True)
    return [_score(served, case, prediction, explanation, now) for case, prediction, explanation in results]


def _score(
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
