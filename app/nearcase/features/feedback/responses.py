"""Storing what clinicians did with cards, and reading it."""

from collections.abc import Sequence

from nearcase.domain.access import Role
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit, audit_each
from nearcase.features.feedback import queries
from nearcase.features.feedback.cards import Feedback
from nearcase.features.feedback.queries import FiledFeedback
from nearcase.features.receipts import queries as receipt_queries
from nearcase.runtime.paging import Page, page_of, position_in
from nearcase.runtime.unit_of_work import UnitOfWork, use_case


@use_case(Role.SCORER)
async def record_feedback(work: UnitOfWork, model: str, responses: Sequence[Feedback]) -> int:
    """How many of the responses are to a score of this site and model. The others are dropped."""
    scope = work.scope(model)
    found = await work.read(receipt_queries.by_id, work.site.name, {one.score_id for one in responses})
    ours = {score_id: filed for score_id, filed in found.items() if filed.score.model.name == model}
    known = [one for one in responses if one.score_id in ours]
    work.write(queries.add, scope, known)
    audit_each(
        work, Action.CARD_FEEDBACK, model, [(one.patient_id, score_id) for score_id, one in ours.items()]
    )
    return len(known)


@use_case(Role.STEWARD)
async def list_feedback(work: UnitOfWork, model: str, cursor: str | None, size: int) -> Page[FiledFeedback]:
    scope = work.scope(model)
    before = position_in(cursor) if cursor else None
    found = await work.read(queries.page, scope, before, size + 1)
    page = page_of(found, size, lambda one: one.id)
    shown = dict.fromkeys(one.patient_id for one in page.items)
    audit(work, Action.READ_FEEDBACK, model, *shown)
    return page
