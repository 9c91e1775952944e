"""Taking back a score that was entered in error."""

from datetime import UTC, datetime

from nearcase.domain.access import Role
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit
from nearcase.features.memory.samples import remove_samples_of
from nearcase.features.outcomes import queries as outcome_queries
from nearcase.features.patients.queries.summaries import queue
from nearcase.features.receipts import queries as receipt_queries
from nearcase.features.receipts.reading import find_score
from nearcase.runtime.retry_scope import RetryScope
from nearcase.runtime.unit_of_work import UnitOfWork, use_case


@use_case(Role.SCORER, invalidated_by=RetryScope.SCORES)
async def retract(work: UnitOfWork, score_id: str) -> None:
    """Takes the score out of trends and quality, and any sample that was made from it out of the memory."""
    found = await find_score(work, score_id)
    scope = work.scope(found.score.model.name)
    audit(work, Action.RETRACT, scope.model, found.patient_id, detail=score_id)
    await remove_samples_of(work, scope.model, [score_id])
    work.write(receipt_queries.retract, score_id, datetime.now(UTC))
    work.write(outcome_queries.outdate, scope.site, [score_id])
    if found.patient_id is not None:
        work.write(queue, scope, found.patient_id)
