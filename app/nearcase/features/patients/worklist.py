"""A site's patients worst first, from their summaries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import caseless
from nearcase.domain.reading import read_patient_id
from nearcase.domain.scores.trend import is_alert
from nearcase.domain.spec import Tier
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit
from nearcase.features.memory.active_model import ActiveModel, active_model
from nearcase.features.patients.queries import ranking as pages
from nearcase.features.patients.queries.ranking import Listing, Ranking
from nearcase.features.patients.queries.summaries import Summary
from nearcase.features.patients.summarising import catch_up
from nearcase.features.patients.worklist_cursor import read_cursor, written_cursor
from nearcase.runtime.unit_of_work import UnitOfWork, use_case


@dataclass(frozen=True, slots=True)
class WorklistItem(Summary):
    """A patient's latest visit and course, under today's cut-offs."""

    patient_id: str
    tier: Tier | None
    alert: bool
    # The merged identifier by which a search found the patient.
    found_as: str | None


@dataclass(frozen=True)
class Worklist:
    items: Sequence[WorklistItem]
    next: str | None
    # True while some patients' rows lag behind their latest scores, or today's model.
    stale: bool
    # True if, since the first page, a patient has entered, left or changed in the part before this page.
    changed_above: bool
    horizon: str | None


@use_case(Role.SCORER)
async def worklist(
    work: UnitOfWork,
    model: str,
    ranking: Ranking,
    search: str = "",
    cursor: str | None = None,
    size: int = 50,
) -> Worklist:
    active, merged_into = await active_model(work, model), work.site.merged_into
    search = search and caseless(read_patient_id(search, work.limits))
    listing = Listing(active.scope, ranking, active.bundle.model.task.lower_is_worse, search)
    after = read_cursor(cursor, listing, work.limits) if cursor else None
    stale = not await catch_up(work.runtime, active.scope)
    found_as = await work.run_short(lambda: _merged_matches(merged_into, search)) if search else {}
    try:
        page = await work.read(pages.page, replace(listing, also=found_as), after, size)
    except pages.ForgottenOrder:
        complaint = "the list has changed too often since its first page. Start from there again."
        raise InvalidInput.of(Problem(complaint, "cursor")) from None
    items = [_item(active, patient, summary, found_as.get(patient)) for patient, summary in page.rows.items()]
    following = page.next and written_cursor(page.next, listing)
    audit(work, Action.READ_WORKLIST, model, *page.rows)
    return Worklist(items, following, stale, page.changed_above, active.spec.outcome.horizon)


def _merged_matches(merged_into: Mapping[str, str], search: str) -> dict[str, str]:
    """By the kept identifier, a merged one that the search matches where the kept one does not."""
    matching = (merged for merged in sorted(merged_into) if search in caseless(merged))
    return {merged_into[one]: one for one in matching if search not in caseless(merged_into[one])}


def _item(active: ActiveModel, patient_id: str, summary: Summary, found_as: str | None) -> WorklistItem:
    tier = active.tiers.tier_of(summary.probability, summary.unused_result)
    deciding = active.tiers.tier_of(summary.alert_probability or summary.probability)
    alert = is_alert(summary.direction, deciding, active.spec.outcome)
    shared = {field.name: getattr(summary, field.name) for field in fields(summary)}
    return WorklistItem(**shared, patient_id=patient_id, tier=tier, alert=alert, found_as=found_as)
