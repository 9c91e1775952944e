"""A site's memory: adding samples, all or none and with the evidence, and going back to a version."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain, compress

from nearcase.bundle.site_model import SiteOptions
from nearcase.domain.access import Role
from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.new_samples import difference
from nearcase.domain.errors import InvalidInput, Problem, SuspectUpload
from nearcase.domain.matching import listed, listed_rows
from nearcase.domain.outcomes.waiting import Waiting
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.onboarding.assessment import UploadReport, assess_upload
from nearcase.onboarding.upload_checks import reasons_to_refuse
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel, active_version, fit_site_model
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.sites.waiting_samples import sort_by_due, waiting_at_site
from nearcase.store.engine.database import Connection
from nearcase.store.queries import memory
from nearcase.store.queries.audit import Action
from nearcase.store.queries.records import Records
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
    # The rows that are kept out of the memory, since their horizon has not passed.
    waiting: Waiting = field(default_factory=Waiting)


@use_case(Role.STEWARD, takes_turns=True)
async def add_samples(
    context: Context, model: str, read: Callable[[CaseReader], TableSamples], options: UploadOptions
) -> Prepared[Upload]:
    await context.refresh()
    active = await context.active_model(model)
    return await context.run_long(lambda: _prepare_due_rows(context, active, read(active.reader), options))


def _with_what_an_equation_needs(sent: TableSamples, reader: CaseReader) -> TableSamples:
    """Without the rows that lack a feature which an equation requires. A warning lists them."""
    lacking = [reader.lacks_for_equation(sample.case.features) for sample in sent.samples]
    if not any(lacking):
        return sent
    names = listed(dict.fromkeys(chain.from_iterable(lacking)))
    if all(lacking):
        raise InvalidInput(f"No row has all that the equation requires. Fill in {names}.")
    rows, whole = listed_rows(list(compress(sent.row_numbers, lacking))), [not each for each in lacking]
    notice = Notice("lacks_required", f"Left out, since the equation requires {names}: {rows}.")
    return TableSamples(
        list(compress(sent.samples, whole)), list(compress(sent.row_numbers, whole)), (*sent.warnings, notice)
    )


def _prepare_due_rows(
    context: Context, active: ActiveModel, sent: TableSamples, options: UploadOptions
) -> Prepared[Upload]:
    """An upload of the rows that are due, which also keeps the others."""
    sent = _with_what_an_equation_needs(sent, active.reader)
    sent = replace(sent, samples=[_filed(context, sample) for sample in sent.samples])
    samples, scope = sort_by_due(sent, active, context.runtime.library), active.scope
    prepared = prepare_upload(context, active, samples.due, options)
    warnings = (*samples.waiting.notices, *prepared.result.warnings)
    prepared = replace(prepared, result=replace(prepared.result, waiting=samples.waiting, warnings=warnings))
    if options.dry_run or not (samples.early or samples.released):
        return prepared
    rows = memory.rows_of(scope, memory.WAITING, active.stamp.version, samples.early)

    def write(connection: Connection) -> None:
        if prepared.write:
            prepared.write(connection)
        memory.change_waiting(connection, scope, rows, samples.released)

    patients = {sample.case.patient_id for sample in samples.early} - {None}
    entries = context.audit(Action.ADD_SAMPLES, scope.model, *patients, detail="waiting").audit
    return replace(prepared, records=Records([*prepared.records.audit, *entries]), write=write)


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
    change = difference(remembered, sent.samples, sent.row_numbers)
    upload = Upload(
        len(change.new), len(change.replaced), change.duplicates, parent, False, None, sent.warnings
    )
    audit = partial(context.audit, Action.TRY_SAMPLES if options.dry_run else Action.ADD_SAMPLES, scope.model)
    if not change.new and (wanted == current or not remembered):
        return Prepared(upload, audit(), is_dry_run=options.dry_run)

    staying = [sample for key, sample in remembered.items() if key not in change.replaced]
    kept, sent_now = Cohort.of(active.spec, staying), Cohort.of(active.spec, change.new)
    kept, new = active.bundle.usable(kept), active.bundle.usable(sent_now)
    doubts = reasons_to_refuse(active.bundle, kept, new, wanted)
    # Recorded outcomes come here already cut to what is complete.
    uploaded = [sample for sample in (*staying, *change.new) if sample.score_id is None]
    if change.replaced and (doubt := active.timing.doubt_of_update(uploaded, datetime.now(UTC))):
        doubts.append(Problem(doubt, active.spec.outcome.time_column))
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

    model = model.ready_to_serve()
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
        audit(*dict.fromkeys([None, *sent_now.patient_ids]), detail=f"memory version {number}"),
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
    if into is None:
        return sample
    return replace(sample, case=replace(sample.case, patient_id=into), sent_as=sample.case.patient_id)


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
    kind: memory.VersionKind | None = None
    confirmed: bool = False


@dataclass(frozen=True)
class MemoryHistory:
    memory_version: int
    versions: Sequence[MemoryEntry]
    # Uploaded rows that are in no version, since they were sent before their horizon.
    waiting: Waiting


@use_case(Role.STEWARD)
async def history(context: Context, model: str) -> Prepared[MemoryHistory]:
    active_version(context.snapshot, model)
    found = await _listed(context, model, context.site.memories[model].version)
    return Prepared(found, context.audit(Action.READ_MEMORY, model))


@use_case(Role.STEWARD)
async def roll_back(context: Context, model: str, to: int) -> Prepared[MemoryHistory]:
    """The versions, with `to` made the active one. None is deleted, so a rollback can be undone too."""
    version, scope, runtime = active_version(context.snapshot, model), context.scope(model), context.runtime
    found = await _listed(context, model, to)
    if not any(entry.active for entry in found.versions):
        raise InvalidInput.of(
            Problem(f"no such memory version. They run from 0 to {len(found.versions) - 1}.", "to")
        )
    # Fitting first refuses a version whose rows today's model cannot take.
    fitted = await context.run_long(
        lambda: fit_site_model(runtime.library, scope, to, runtime.library.bundle(model, version))
    )
    return Prepared(
        found,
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

    library = context.runtime.library
    version, zone = active_version(context.snapshot, model), context.runtime.settings.time_zone
    waiting = await context.run_short(
        lambda: waiting_at_site(scope, library.bundle(model, version), library, zone)
    )
    return MemoryHistory(active, [MemoryEntry(0, active == 0), *await context.read(read)], waiting)
