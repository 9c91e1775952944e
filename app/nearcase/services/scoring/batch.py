"""Scoring many cases for one request."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.errors import InvalidInput, TooLarge
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Spec
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.scoring.replacing import Replacements
from nearcase.tabular.cases import TableCases

MOST_EXPLAINED = 200
# Single scores wait for the writer while it stores one part.
CASES_IN_A_PART = 500


@dataclass(frozen=True)
class Batch:
    spec: Spec
    sent: TableCases
    # Of the rows that were not refused.
    scores: list[Score]

    @property
    def results(self) -> list[Score | InvalidInput]:
        """A score or a refusal for each row, in the order sent."""
        scores = iter(self.scores)
        return [next(scores) if isinstance(row, Case) else row for row in self.sent.rows]


@use_case(Role.SCORER)
async def score_batch(
    context: Context,
    model: str,
    read: Callable[[CaseReader], TableCases],
    *,
    explain: bool,
    in_one_commit: bool,
) -> Prepared[Batch]:
    """The batch, stored in parts unless `in_one_commit`. The first part's model scores them all."""
    active = await context.active_model(model)
    sent = await context.run_long(lambda: read(active.reader))
    cases = [row for row in sent.rows if isinstance(row, Case)]
    if explain and len(cases) > MOST_EXPLAINED:
        raise TooLarge(f"A batch with explanations holds at most {MOST_EXPLAINED} cases. Send it in parts.")
    replacements = await Replacements.of(context, model, cases)
    score = partial(_scores, active, replacements, explain, datetime.now(UTC))
    first_size = len(cases) if in_one_commit else CASES_IN_A_PART
    batch = Batch(active.spec, sent, await context.run_long(partial(score, cases[:first_size])))

    async def store(part: Sequence[Score]) -> None:
        if part:
            await _store_part(context, model, part)

    async def add_other_parts() -> None:
        """Scores each part while the one before it is being stored."""
        part: list[Score] = []
        for start in range(first_size, len(cases), CASES_IN_A_PART):
            scoring = context.run_long(partial(score, cases[start : start + CASES_IN_A_PART]))
            _, part = await asyncio.gather(store(part), scoring)
            batch.scores.extend(part)
        await store(part)

    records = await context.run_long(partial(context.audited_scores, model, batch.scores))
    return Prepared(batch, records, after_commit=add_other_parts, also_shown=sent.patient_ids or ())


@use_case(Role.SCORER)
async def _store_part(context: Context, model: str, part: Sequence[Score]) -> Prepared[None]:
    return Prepared(None, context.audited_scores(model, part))


def _scores(
    active: ActiveModel, replacements: Replacements, explain: bool, now: datetime, cases: Sequence[Case]
) -> list[Score]:
    explanations = active.model.explain(cases) if explain else [None] * len(cases)
    results = zip(cases, active.model.predict(cases), explanations, strict=True)
    return [
        replacements.noted(active.new_score(case, prediction, explanation, now))
        for case, prediction, explanation in results
    ]
