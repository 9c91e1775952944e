"""A site's memory: adding samples, all or none and with the evidence, and going back to a version."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial

from nearcase.bundle.site_model import SiteOptions
from nearcase.domain.access import Role
from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.new_samples import difference
from nearcase.domain.errors import InvalidInput, Problem, SuspectUpload
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.onboarding.assessment import UploadReport, assess_upload
from nearcase.onboarding.upload_checks import reasons_to_refuse
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel, active_version, fit_site_model
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.engine.database import Connection
from nearcase.store.queries import memory
from nearcase.store.queries.audit import Action
from nearcase.tabular.cases import TableSamples


@dataclass(frozen=True)
class UploadOptions:
    dry_run: bool = False
    confirm: bool = False
    # None leaves it as the active memory has it.
    restandardise: bool | None = None
    prevalence: float | None = None


@dataclass(frozen=True)
class Upload:
    added: int
    replaced: int
    duplicates: int
    # The version that is active afterwards.
    memory_version: int
    stored: bool
    # None where nothing was new.
    report: UploadReport | None
    warnings: tuple[Notice, ...]


@use_case(Role.STEWARD, takes_turns=True)
async def add_samples(
    context: Context, model: str, read: Callable[[CaseReader], TableSamples], options: UploadOptions
) -> Prepared[Upload]:
    await context.refresh()
    active = await context.active_model(model)
    return await context.run_long(lambda: prepare_upload(context, active, read(active.reader), options))


def prepare_upload(
    context: Context, active: ActiveModel, sent: TableSamples, options: UploadOptions
) -> Prepared[Upload]:
    """The upload's report, and the new memory version if there is one to store. It may take seconds."""
    scope, parent = active.scope, active.stamp.memory_version
    with context.runtime.database.reading() as connection:
        versions = memory.versions(connection, scope)
    remembered = {
        one.id: one.sample for one in context.runtime.library.memory_of(scope, parent, active.bundle)
    }
    current = active.model.options
    wanted = _site_options(current, options, has_samples=bool(remembered))
    change = difference(remembered, [_filed(context, sample) for sample in sent.samples], sent.row_numbers)
    upload = Upload(
        len(change.new), len(change.replaced), change.duplicates, parent, False, None, sent.warnings
    )
    audit = partial(context.audit, Action.TRY_SAMPLES if options.dry_run else Action.ADD_SAMPLES, scope.model)
    if not change.new and (wanted == current or not remembered):
        return Prepared(upload, audit(), is_dry_run=options.dry_run)

    kept = Cohort.of(
        active.spec, [sample for key, sample in remembered.items() if key not in change.replaced]
    )
    new = Cohort.of(active.spec, change.new)
    doubts = reasons_to_refuse(active.bundle, kept, new, wanted)
    if doubts and not options.confirm:
        reasons = " ".join(map(str, doubts))
        raise SuspectUpload(
            f"{reasons} If the rows are right as they are, send them again with confirm=true.", doubts
        )
    model, report = assess_upload(active.model, kept, new, wanted)
    confirmed = (Notice("confirmed", str(doubt)) for doubt in doubts)
    upload = replace(upload, report=report, warnings=(*sent.warnings, *report.warnings, *confirmed))
    if options.dry_run:
        return Prepared(upload, audit(), is_dry_run=True)

    number = max(versions, default=0) + 1
    version = memory.MemoryVersion(
        number,
        parent,
        wanted.restandardise,
        wanted.prevalence,
        report.verdict,
        datetime.now(UTC),
        context.caller.id,
    )
    rows = memory.rows_of(scope, number, active.stamp.version, change.new)
    return Prepared(
        replace(upload, memory_version=number, stored=True),
        audit(*dict.fromkeys([None, *new.patient_ids]), detail=f"memory version {number}"),
        lambda writing: memory.add_version(writing, scope, version, rows, change.replaced),
        advances=True,
        after_commit=partial(context.runtime.models.keep, context.snapshot, scope, number, model),
    )


def _site_options(current: SiteOptions, asked: UploadOptions, has_samples: bool) -> SiteOptions:
    if has_samples and (asked.prevalence is None) != (current.prevalence is None):
        held = (
            "consecutive patients, so it takes no case-control sample"
            if current.prevalence is None
            else f"a case-control sample (prevalence={current.prevalence:g}), as further rows must say too"
        )
        mend = "To change its kind, roll back to version 0 first."
        raise InvalidInput.of(Problem(f"this site's memory holds {held}. {mend}", "prevalence"))
    return SiteOptions(
        current.restandardise if asked.restandardise is None else asked.restandardise, asked.prevalence
    )


def _filed(context: Context, sample: Sample) -> Sample:
    into = context.site.merged_into.get(sample.case.patient_id or "")
    return sample if into is None else replace(sample, case=replace(sample.case, patient_id=into))


@dataclass(frozen=True)
class MemoryEntry:
    """One version of a site's memory. Version 0 is the model as trained, and has only its number."""

    version: int
    active: bool
    rows: int = 0
    parent: int | None = None
    restandardise: bool = False
    prevalence: float | None = None
    verdict: str | None = None
    created_at: datetime | None = None
    created_by: str | None = None


@dataclass(frozen=True)
class MemoryHistory:
    memory_version: int
    versions: Sequence[MemoryEntry]


@use_case(Role.STEWARD)
async def history(context: Context, model: str) -> Prepared[MemoryHistory]:
    active_version(context.snapshot, model)
    listed = await _listed(context, model, context.site.memories[model].version)
    return Prepared(listed, context.audit(Action.READ_MEMORY, model))


@use_case(Role.STEWARD)
async def roll_back(context: Context, model: str, to: int) -> Prepared[MemoryHistory]:
    """The versions, with `to` made the active one. None is deleted, so a rollback can be undone too."""
    version, scope, runtime = active_version(context.snapshot, model), context.scope(model), context.runtime
    listed = await _listed(context, model, to)
    if not any(entry.active for entry in listed.versions):
        raise InvalidInput.of(
            Problem(f"no such memory version. They run from 0 to {len(listed.versions) - 1}.", "to")
        )
    # Fitting first refuses a version whose rows today's model cannot take.
    fitted = await context.run_long(
        lambda: fit_site_model(runtime.library, scope, to, runtime.library.bundle(model, version))
    )
    return Prepared(
        listed,
        context.audit(Action.ROLL_BACK, model, detail=f"memory version {to}"),
        lambda writing: memory.activate(writing, scope, to),
        advances=True,
        after_commit=partial(runtime.models.keep, context.snapshot, scope, to, fitted),
    )


async def _listed(context: Context, model: str, active: int) -> MemoryHistory:
    scope = context.scope(model)

    def read(connection: Connection) -> list[MemoryEntry]:
        sizes = memory.sizes(connection, scope)
        return [
            MemoryEntry(active=number == active, rows=sizes.get(number, 0), **asdict(version))
            for number, version in memory.versions(connection, scope).items()
        ]

    return MemoryHistory(active, [MemoryEntry(0, active == 0), *await context.read(read)])
