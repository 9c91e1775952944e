"""Making a memory version: the active one's samples, less some and plus others."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from nearcase.bundle.site_model import SiteModel
from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.cohort import Cohort
from nearcase.services.models.library import Library
from nearcase.services.models.remembered import Remembered
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Overtaken, Prepared
from nearcase.store.engine.database import Connection
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.labels import memory
from nearcase.store.queries.labels.memory import VersionKind


@dataclass(frozen=True)
class Revision:
    kind: VersionKind
    # The ids of the samples that leave, whether or not a new one takes their place.
    leaving: Collection[int]
    new: Sequence[Sample] = ()
    # For each new sample, the id of the one that it takes the place of.
    origins: Sequence[int | None] = ()
    verdict: str | None = None
    confirmed: bool = False


def remembered_by(library: Library, active: ActiveModel) -> Remembered:
    return library.memory_of(active.scope, active.stamp.memory_version, active.bundle)


def prepare_revision(
    context: Context, active: ActiveModel, revision: Revision, action: Action, fitted: SiteModel | None = None
) -> Prepared[int]:
    """The new version's number. `fitted` is its model, where an upload has fitted that already."""
    scope, remembered = active.scope, remembered_by(context.runtime.library, active)
    if fitted is None:
        samples = remembered.without(revision.leaving).cohort + Cohort.of(active.spec, revision.new)
        fitted = SiteModel.fit(active.bundle, samples, active.model.options, [active.model])
    with context.runtime.database.reading() as connection:
        number = memory.last_version(connection, scope) + 1
    version = memory.MemoryVersion(
        number,
        active.stamp.memory_version,
        fitted.options.restandardise,
        fitted.options.prevalence,
        revision.verdict,
        datetime.now(UTC),
        context.caller.id,
        revision.kind,
        revision.confirmed,
    )
    rows = memory.rows_of(scope, number, active.stamp.version, revision.new, revision.origins)
    score_ids = [sample.score_id for sample in revision.new if sample.score_id]

    def write(connection: Connection) -> None:
        # Retracting a score that is not remembered yet does not put this work out of date by itself.
        # Nor does another server's upload that was rolled back again.
        if memory.any_retracted(connection, score_ids) or memory.last_version(connection, scope) >= number:
            raise Overtaken
        memory.add_version(connection, scope, version, rows, revision.leaving)

    touched = (*revision.new, *(remembered.by_id[key] for key in revision.leaving))
    patients = dict.fromkeys([None, *(sample.case.patient_id for sample in touched)])
    return Prepared(
        number,
        context.audit(action, scope.model, *patients, detail=f"memory version {number}"),
        write,
        advances=True,
        after_commit=partial(
            context.runtime.models.keep, context.snapshot, scope, number, fitted.ready_to_serve()
        ),
    )
