"""Scoring many cases for one request."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.errors import InvalidInput, TooLarge
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Spec
from nearcase.services.runtime.context import Call, use_case
from nearcase.services.runtime.model_cache import Served
from nearcase.services.scoring.single import score_of
from nearcase.store.engine.generation import Outdated
from nearcase.store.queries.audit import Action
from nearcase.tabular.cases import TableCases

MOST_EXPLAINED = 200
# Single scores wait for the writer while it stores one part.
CASES_IN_A_PART = 500


@dataclass(frozen=True)
class Batch:
    spec: Spec
    sent: TableCases
    # In the order sent.
    results: Sequence[Score | InvalidInput]


@use_case(Role.SCORER)
async def score_batch(
    call: Call, model: str, read: Callable[[CaseReader], TableCases], *, explain: bool = False
) -> Batch:
    """A batch whose reply is kept is one transaction with it. Any other is stored a part at a time."""
    served = await call.served(model)
    sent = await call.run_long(lambda: read(served.reader))
    cases = [row for row in sent.rows if isinstance(row, Case)]
    if explain and len(cases) > MOST_EXPLAINED:
        raise TooLarge(f"A batch with explanations holds at most {MOST_EXPLAINED} cases. Send it in parts.")
    score = partial(_scores, served, explain, datetime.now(UTC))
    first_size = len(cases) if call.keep_reply else CASES_IN_A_PART
    scores = await call.run_long(partial(score, cases[:first_size]))
    kept = _batch(served, sent, scores) if call.keep_reply else None
    records = partial(
        call.records, Action.SCORE, model, scores=scores, result=kept, also_named=sent.patient_ids or ()
    )
    await call.commit(await call.run_long(records))
    return kept or _batch(served, sent, scores + await _in_parts(call, model, score, cases[first_size:]))


async def _in_parts(
    call: Call, model: str, score: Callable[[Sequence[Case]], list[Score]], cases: Sequence[Case]
) -> list[Score]:
    """Scores each part while the one before it is being stored."""
    scores: list[Score] = []
    part: list[Score] = []
    for start in range(0, len(cases), CASES_IN_A_PART):
        scoring = call.run_long(partial(score, cases[start : start + CASES_IN_A_PART]))
        _, part = await asyncio.gather(_store(call, model, part), scoring)
        scores += part
    await _store(call, model, part)
    return scores


async def _store(call: Call, model: str, part: Sequence[Score]) -> None:
    """The first part's commit has settled which model the batch is scored by, so none of it runs again."""
    while part:
        with suppress(Outdated):
            return await call.commit(call.records(Action.SCORE, model, scores=part))
    return None


def _scores(served: Served, explain: bool, now: datetime, cases: Sequence[Case]) -> list[Score]:
    explanations = served.model.explain(cases) if explain else [None] * len(cases)
    results = zip(cases, served.model.predict(cases), explanations, strict=True)
    return [score_of(served, case, prediction, explanation, now) for case, prediction, explanation in results]


def _batch(served: Served, sent: TableCases, scores: Sequence[Score]) -> Batch:
    in_order = iter(scores)
    return Batch(served.spec, sent, [next(in_order) if isinstance(row, Case) else row for row in sent.rows])
