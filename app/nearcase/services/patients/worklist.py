"""A site's patients worst first, from summaries that are kept up in the background."""

import asyncio
import logging
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput, Problem, Unavailable
from nearcase.domain.matching import caseless
from nearcase.domain.reading import read_patient_id
from nearcase.domain.scores.trend import Trend, is_alert
from nearcase.domain.spec import Tier
from nearcase.services.patients.trends import MOST_COMPARED, trends_of
from nearcase.services.patients.worklist_cursor import read_cursor, written_cursor
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.process import Runtime
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.engine.database import Outdated
from nearcase.store.queries import scores, summaries
from nearcase.store.queries import worklist as pages
from nearcase.store.queries.audit import Action
from nearcase.store.queries.records import Records
from nearcase.store.queries.summaries import Backlog, Summary
from nearcase.store.queries.worklist import Listing, Ranking
from nearcase.store.tables import Scope

# A backlog of up to this many rounds is worked off before answering. A longer one is left to the background.
_ROUNDS_AWAITED = 10
_ENTRIES_A_ROUND = 200
_BUSY_SCORES_A_SECOND = 400
_LOOK_SECONDS = 0.5
_MOST_LOOKS = 20

log = logging.getLogger(__name__)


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
    context: Context,
    model: str,
    ranking: Ranking,
    search: str = "",
    cursor: str | None = None,
    size: int = 50,
) -> Prepared[Worklist]:
    active, merged_into = await context.active_model(model), context.site.merged_into
    search = search and caseless(read_patient_id(search, context.limits))
    listing = Listing(active.scope, ranking, active.bundle.model.task.lower_is_worse, search)
    after = read_cursor(cursor, listing, context.limits) if cursor else None
    stale = not await _catch_up(context, active)
    found_as = await context.run_short(lambda: _merged_matches(merged_into, search)) if search else {}
    try:
        page = await context.read(pages.page, replace(listing, also=found_as), after, size)
    except pages.ForgottenOrder:
        complaint = "the list has changed too often since its first page. Start from there again."
        raise InvalidInput.of(Problem(complaint, "cursor")) from None
    items = [_item(active, patient, summary, found_as.get(patient)) for patient, summary in page.rows.items()]
    following = page.next and written_cursor(page.next, listing)
    return Prepared(
        Worklist(items, following, stale, page.changed_above, active.spec.outcome.horizon),
        context.audit(Action.READ_WORKLIST, model, *page.rows),
    )


def _merged_matches(merged_into: Mapping[str, str], search: str) -> dict[str, str]:
    """By the kept identifier, a merged one that the search matches where the kept one does not."""
    matching = (merged for merged in sorted(merged_into) if search in caseless(merged))
    return {merged_into[one]: one for one in matching if search not in caseless(merged_into[one])}


async def _catch_up(context: Context, active: ActiveModel) -> bool:
    """Whether every row is up to date, after working off a short backlog."""
    rounds = _ROUNDS_AWAITED
    while behind := await context.read(
        summaries.backlog_size, active.scope, _ROUNDS_AWAITED * _ENTRIES_A_ROUND + 1
    ):
        if behind > rounds * _ENTRIES_A_ROUND:
            return False
        await _summarise_some(context.runtime, active.scope)
        rounds -= 1
    return True


def _item(active: ActiveModel, patient_id: str, summary: Summary, found_as: str | None) -> WorklistItem:
    tier = active.tiers.tier_of(summary.probability, summary.unused_result)
    deciding = active.tiers.tier_of(summary.alert_probability or summary.probability)
    alert = is_alert(summary.direction, deciding, active.spec.outcome)
    shared = {field.name: getattr(summary, field.name) for field in fields(summary)}
    return WorklistItem(**shared, patient_id=patient_id, tier=tier, alert=alert, found_as=found_as)


async def _summarise_some(runtime: Runtime, scope: Scope) -> bool:
    """Whether more may be queued, after one round of the backlog. A change meanwhile discards the round."""
    snapshot = runtime.snapshot
    active = await runtime.models.get(snapshot, scope)

    def work_out() -> tuple[Backlog, dict[str, Summary]]:
        with runtime.database.reading() as connection:
            backlog = summaries.backlog(connection, scope, _ENTRIES_A_ROUND)
            visits = scores.visits(connection, scope, backlog.patient_ids, MOST_COMPARED)
        trends = trends_of(active, runtime.library, visits)
        return backlog, {patient: _summary(trend) for patient, trend in trends.items() if trend.points}

    backlog, fresh = await runtime.run_short(work_out)
    write = partial(summaries.replace, scope=scope, done=backlog, fresh=fresh)
    try:
        await runtime.writer.commit(snapshot.generation, Records(), write)
    except Outdated:
        await runtime.refresh()
    return backlog.has_more


async def keep_summarising(runtime: Runtime) -> None:
    """Works off every site's backlog, for the life of a server."""
    while True:
        await _wait_for_quiet(runtime)
        try:
            with suppress(Unavailable):
                await _clear_backlogs(runtime)
        except Exception:
            log.exception("The worklist could not be brought up to date.")


async def _clear_backlogs(runtime: Runtime) -> None:
    behind = deque(await runtime.read(summaries.scopes_behind))
    await runtime.refresh()
    while behind:
        scope, scored = behind.popleft(), runtime.batcher.scored
        if await _summarise_some(runtime, scope):
            behind.append(scope)
        if runtime.batcher.scored > scored or runtime.tables.waiting.total():
            await _wait_for_quiet(runtime)


async def _wait_for_quiet(runtime: Runtime) -> None:
    """Waits until few scores and no large request are under way, or for ten seconds at most."""
    for _ in range(_MOST_LOOKS):
        scored = runtime.batcher.scored
        await asyncio.sleep(_LOOK_SECONDS)
        if (
            runtime.batcher.scored - scored < _BUSY_SCORES_A_SECOND * _LOOK_SECONDS
            and not runtime.tables.waiting.total()
        ):
            return


def _summary(trend: Trend) -> Summary:
    last = trend.points[-1]
    shown = next((point for point in reversed(trend.points) if point.reason is None), last)
    compared = [point for point in trend.points if point is shown or point.observed_at == trend.since]
    return Summary(
        shown.score_id,
        shown.observed_at,
        shown.probability,
        shown.value,
        trend.direction,
        trend.change,
        shown.unfamiliar,
        last.reason,
        alert_probability=trend.alert_probability,
        interval=shown.interval,
        lost=tuple(dict.fromkeys(name for point in compared for name in point.lost)),
        unused_result=shown.unused_result or last.unused_result,
    )
