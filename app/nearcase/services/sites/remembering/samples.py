"""A site's samples one by one: listing them, and taking one out."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Value
from nearcase.domain.errors import InvalidInput, NotFound
from nearcase.services.models.library import Library
from nearcase.services.paging import Page, page_of, position_in
from nearcase.services.runtime.basis import Basis
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import active_version
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.sites.remembering.revisions import Revision, prepare_revision
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.labels import memory
from nearcase.store.queries.labels.memory import StoredSample, VersionKind
from nearcase.tasks import task_of


@dataclass(frozen=True)
class ListedSample:
    id: int
    patient_id: str | None
    observed_at: datetime | None
    # In the names and units of `model_version`, which read the row.
    features: Mapping[str, Value]
    outcome: Value
    # For follow-up, how long it lasted.
    days: float | None
    score_id: str | None
    model_version: str
    # The memory version that brought it. None while it waits for its horizon.
    added_in: int | None
    waiting: bool


@use_case(Role.STEWARD)
async def list_samples(
    context: Context,
    model: str,
    cursor: str | None,
    size: int,
    *,
    patient_id: str | None = None,
    ids: Collection[int] | None = None,
) -> Prepared[Page[ListedSample]]:
    """The active version's samples and those that wait, oldest first. A patient or ids narrow them."""
    active_version(context.snapshot, model)
    version, after = context.site.memories[model].version, position_in(cursor) if cursor else 0
    patient = context.patient(patient_id) if patient_id else None
    stored = await context.read(memory.page, context.scope(model), version, after, size + 1, patient, ids)
    found = await context.run_short(lambda: [_listed(context.runtime.library, model, one) for one in stored])
    page = page_of(found, size, lambda one: one.id)
    patients = dict.fromkeys(one.patient_id for one in page.items)
    return Prepared(page, context.audit(Action.READ_SAMPLES, model, *patients))


def _listed(library: Library, model: str, stored: StoredSample) -> ListedSample:
    sample, case, waits = stored.sample, stored.sample.case, stored.added_in == memory.WAITING
    task = task_of(library.bundle(model, stored.model_version).spec.outcome)
    return ListedSample(
        stored.id,
        case.patient_id,
        case.observed_at,
        case.features,
        task.written(sample.outcome),
        sample.days,
        sample.score_id,
        stored.model_version,
        None if waits else stored.added_in,
        waits,
    )


@use_case(Role.STEWARD, takes_turns=True, rests_on=Basis.MEMORY)
async def remove_sample(context: Context, model: str, sample_id: str) -> Prepared[None]:
    """Makes a version without the sample. One that waits is in no version, and is deleted."""
    active = await context.active_model(model)
    scope, found = active.scope, []
    with suppress(InvalidInput):
        found = await context.read(
            memory.page, scope, active.stamp.memory_version, position_in(sample_id) - 1, 1
        )
    if not found or str(found[0].id) != sample_id:
        raise NotFound("The memory version in use has no sample with this id, and none waits with it.")
    [stored] = found
    if stored.added_in == memory.WAITING:
        records = context.audit(Action.REMOVE_SAMPLE, model, stored.sample.case.patient_id, detail="waiting")
        return Prepared(
            None, records, partial(memory.change_waiting, scope=scope, rows=[], released=[stored.id])
        )
    removal = Revision(VersionKind.REMOVAL, {stored.id})
    prepared = await context.run_long(
        lambda: prepare_revision(context, active, removal, Action.REMOVE_SAMPLE)
    )
    return prepared.giving(None)


async def prepare_retraction(context: Context, model: str, score_id: str) -> Prepared[int] | None:
    """A version without the score's sample, if the one in use has it."""
    version = context.site.memories[model].version
    leaving = await context.read(memory.made_from, context.scope(model), version, [score_id])
    if not leaving:
        return None
    active = await context.active_model(model)
    retraction = Revision(VersionKind.RETRACTION, leaving)
    return await context.run_long(lambda: prepare_revision(context, active, retraction, Action.REMOVE_SAMPLE))
