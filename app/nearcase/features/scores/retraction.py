"""Taking back a score that was entered in error."""

from datetime import UTC, datetime

from nearcase.domain.access import Role
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit_each
from nearcase.features.memory.active_model import active_model
from nearcase.features.memory.samples import remove_samples_of
from nearcase.features.outcomes import queries as outcome_queries
from nearcase.features.patients.departures import replace_events
from nearcase.features.patients.rows import rebuild_rows
from nearcase.features.receipts import queries as receipt_queries
from nearcase.features.receipts.reading import find_score
from nearcase.runtime.retry_scope import RetryScope
from nearcase.runtime.unit_of_work import UnitOfWork, use_case


@use_case(Role.SCORER, invalidated_by=RetryScope.SCORES)
async def retract(work: UnitOfWork, score_id: str) -> None:
    """Takes the visit out of trends and quality, and any sample that was made from it out of the memory.

    Its copies go with it, or one of them would come back in its place.
    """
    found = await find_score(work, score_id)
    active = await active_model(work, found.score.model.name)
    scope, copies = active.scope, await work.read(receipt_queries.copies_of, active.scope, found)
    audit_each(work, Action.RETRACT, scope.model, [(found.patient_id, one) for one in copies])
    await remove_samples_of(work, scope.model, copies)
    work.write(receipt_queries.retract, copies, datetime.now(UTC))
    work.write(outcome_queries.outdate, scope.site, copies)
    if found.patient_id is not None:
        replace_events(work, scope, [found.patient_id], copies)
        rebuild_rows(work, active, [found.patient_id])
