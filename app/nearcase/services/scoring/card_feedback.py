"""Storing what clinicians did with cards, and reading it."""

from collections.abc import Sequence
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.feedback import Feedback
from nearcase.services.paging import Page, page_of, position_in
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import active_version
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.scoring import feedback, scores
from nearcase.store.queries.scoring.feedback import FiledFeedback
from nearcase.store.queries.scoring.records import Records


@use_case(Role.SCORER)
async def record_feedback(context: Context, model: str, responses: Sequence[Feedback]) -> Prepared[int]:
    """How many of the responses are to a score of this site and model. The others are dropped."""
    active_version(context.snapshot, model)
    found = await context.read(scores.by_id, context.site.name, {one.score_id for one in responses})
    ours = {score_id: filed for score_id, filed in found.items() if filed.score.model.name == model}
    known = [one for one in responses if one.score_id in ours]
    entries = [
        entry
        for score_id, filed in ours.items()
        for entry in context.audit(Action.CARD_FEEDBACK, model, filed.patient_id, detail=score_id).audit
    ]
    write = partial(feedback.add, scope=context.scope(model), responses=known)
    return Prepared(len(known), Records(entries), write)


@use_case(Role.STEWARD)
async def list_feedback(
    context: Context, model: str, cursor: str | None, size: int
) -> Prepared[Page[FiledFeedback]]:
    active_version(context.snapshot, model)
    before = position_in(cursor) if cursor else None
    found = await context.read(feedback.page, context.scope(model), before, size + 1)
    page = page_of(found, size, lambda one: one.id)
    shown = dict.fromkeys(one.patient_id for one in page.items)
    return Prepared(page, context.audit(Action.READ_FEEDBACK, model, *shown))
