"""A site's patients, by their latest risk or by how far it has risen."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from nearcase.domain.access import Role
from nearcase.domain.cases.identifiers import read_patient_id
from nearcase.domain.scores.tiers import Tier
from nearcase.domain.scores.trend import Course, is_alert
from nearcase.services.paging import page_of, position_in
from nearcase.services.patients.summarising import ENTRIES_A_ROUND, summarise_some
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.queries import summaries
from nearcase.store.queries.audit import Action
from nearcase.store.queries.summaries import Ranking, Summary

__all__ = ["Ranking", "Worklist", "WorklistItem", "worklist"]

# A backlog of up to this many rounds is worked off before answering. A longer one is left to the background.
_ROUNDS_AWAITED = 10


@dataclass(frozen=True, slots=True)
class WorklistItem:
    patient_id: str
    score_id: str
    observed_at: datetime
    probability: float | None
    tier: Tier | None
    value: float | None
    direction: Course
    change: float | None
    alert: bool
    unfamiliar: bool
    # Why the patient's latest visit is not the one shown, or has no risk.
    reason: str | None


@dataclass(frozen=True)
class Worklist:
    items: Sequence[WorklistItem]
    next: str | None
    # True while some patients' rows lag behind their latest scores, or today's model.
    stale: bool


@use_case(Role.SCORER)
async def worklist(
    context: Context,
    model: str,
    ranking: Ranking,
    search: str = "",
    cursor: str | None = None,
    size: int = 50,
) -> Prepared[Worklist]:
    active, skip = await context.active_model(model), position_in(cursor) if cursor else 0
    search = search and read_patient_id(search, context.limits)
    stale = not await _catch_up(context, active)
    found = await context.read(
        lambda connection: summaries.page(connection, active.scope, ranking, search, skip, size + 1)
    )
    page = page_of([_item(active, *row) for row in found.items()], size, lambda _: skip + size)
    shown = [(item.patient_id, None) for item in page.items]
    return Prepared(Worklist(page.items, page.next, stale), context.audit(Action.READ_WORKLIST, model, shown))


async def _catch_up(context: Context, active: ActiveModel) -> bool:
    """Says whether every row is now up to date."""
    rounds = _ROUNDS_AWAITED
    while behind := await context.read(
        lambda connection: summaries.backlog_size(
            connection, active.scope, _ROUNDS_AWAITED * ENTRIES_A_ROUND + 1
        )
    ):
        if behind > rounds * ENTRIES_A_ROUND:
            return False
        await summarise_some(context.runtime, active.scope)
        rounds -= 1
    return True


def _item(active: ActiveModel, patient_id: str, summary: Summary) -> WorklistItem:
    tier = active.tiers.tier_of(summary.probability)
    return WorklistItem(
        patient_id=patient_id,
        score_id=summary.score_id,
        observed_at=summary.observed_at,
        probability=summary.probability,
        tier=tier,
        value=summary.value,
        direction=summary.direction,
        change=summary.change,
        alert=is_alert(summary.direction, tier, active.spec.outcome),
        unfamiliar=summary.unfamiliar,
        reason=summary.reason,
    )
