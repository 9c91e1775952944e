"""A site's memory: adding samples, all or none and with the evidence, and going back to a version."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain, compress

from nearcase.bundle.site_model import SiteModel, SiteOptions
from nearcase.domain.access import Role
from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput, Problem, StalePreview, SuspectUpload
from nearcase.domain.linkage.resent_rows import Alike
from nearcase.domain.linkage.uploads import Reconciliation, reconcile
from nearcase.domain.matching import listed, listed_rows
from nearcase.domain.outcomes.waiting import Waiting
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.onboarding.assessment import UploadReport, Verdict, assess_upload
from nearcase.onboarding.upload_checks import reasons_to_refuse
from nearcase.services.models.remembered import Remembered
from nearcase.services.runtime.basis import Basis
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel, active_version, fit_site_model
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.sites.remembering.revisions import Revision, prepare_revision, remembered_by
from nearcase.services.sites.remembering.waiting_samples import sort_by_due, waiting_at_site
from nearcase.store.engine.database import Connection
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.labels import memory
from nearcase.store.queries.labels.memory import VersionKind
from nearcase.store.queries.scoring.records import Records
from nearcase.tabular.cases import TableSamples

_CONFIRMED = "The rows were confirmed over a warning. If they are wrong, the figures prove nothing."
_CORRECTED = "The rows take the place of remembered ones, and bring no new patient to judge by."


@dataclass(frozen=True)
class UploadOptions:
    dry_run: bool = False
    confirm: bool = False
    # None leaves it as the active memory has it.
    restandardise: bool | None = None
    prevalence: float | None = None
    alike: Alike | None = None
    # The `basis` of a preview, where the upload is to be stored only as it was previewed.
    previewed: str | None = None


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
    # Remembered rows that left with none in their place, since their correction does not count yet.
    removed: int = 0
    # Names the model and the memory that the rows were set against.
    basis: str = ""
    # The rows that are kept out of the memory, since their horizon has not passed.
    waiting: Waiting = field(default_factory=Waiting)


@use_case(Role.STEWARD, takes_turns=True, rests_on=Basis.MEMORY)
async def add_samples(
    context: Context, model: str, read: Callable[[CaseReader], TableSamples], options: UploadOptions
) -> Prepared[Upload]:
    active = await context.active_model(model)
    basis = f"{active.stamp.version} {context.site.memories[model].revision}"
    if options.previewed not in (None, basis):
        raise StalePreview("The memory has changed since this upload was previewed, so nothing was stored.")
    prepared = await context.run_long(
        lambda: _prepare_due_rows(context, active, read(active.reader), options)
    )
    return prepared.giving(replace(prepared.result, basis=basis))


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
    samples, scope = sort_by_due(sent, active, context.runtime.library, options.alike), active.scope
    prepared = prepare_upload(context, active, samples.rows, options, samples.early)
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
    context: Context,
    active: ActiveModel,
    sent: TableSamples,
    options: UploadOptions,
    early: Sequence[Sample] = (),
    withdrawn: Collection[int] = (),
) -> Prepared[Upload]:
    """The upload's report, and the new memory version if there is one to store. It may take seconds.

    Rows that are `early` stay out, and so do their earlier selves. The samples `withdrawn` leave as well.
    """
    remembered, current = remembered_by(context.runtime.library, active), active.model.options
    wanted = _site_options(current, options, has_samples=bool(remembered))
    change = reconcile(remembered.by_id, sent.samples, sent.row_numbers, options.alike).without(early)
    leaving = change.replaced | change.dropped | frozenset(withdrawn)
    upload = Upload(
        len(change.new),
        len(change.replaced),
        change.duplicates,
        active.stamp.memory_version,
        False,
        None,
        sent.warnings,
        len(leaving - change.replaced),
    )
    action = Action.TRY_SAMPLES if options.dry_run else Action.ADD_SAMPLES
    is_from_outcomes = bool(withdrawn) or any(sample.score_id for sample in sent.samples)
    kind = VersionKind.CORRECTED_OUTCOMES if is_from_outcomes else VersionKind.CORRECTION
    revision = Revision(kind if leaving else VersionKind.UPLOAD, leaving, change.new, change.origins)
    model = None
    if change.new or (wanted != current and len(remembered) > len(leaving)):
        staying = remembered.without(leaving)
        doubts = _doubts(active, staying, change, wanted)
        if doubts and not options.confirm:
            reasons = " ".join(map(str, doubts))
            raise SuspectUpload(
                f"{reasons} If the rows are right as they are, send them again with confirm=true.", doubts
            )
        before = _knowing_twins(active, remembered.by_id, change)
        model, report = assess_upload(
            before, active.bundle.usable(staying.cohort), _cohort(active, change.new), wanted
        )
        # Wrong rows fit a model that learnt from them, and corrected rows are no fair sample of patients.
        is_judged = not (doubts or (change.new and all(change.earlier)))
        if not is_judged:
            too_few = (
                report.verdict if report.verdict in (Verdict.TOO_FEW_EVENTS, Verdict.TOO_FEW_ROWS) else None
            )
            report = replace(report, verdict=too_few, summary=_CONFIRMED if doubts else _CORRECTED)
        confirmed = (Notice("confirmed", str(doubt)) for doubt in doubts)
        upload = replace(upload, report=report, warnings=(*sent.warnings, *report.warnings, *confirmed))
        revision = replace(revision, verdict=report.verdict if is_judged else None, confirmed=bool(doubts))
    if options.dry_run or not (model or leaving):
        return Prepared(upload, context.audit(action, active.scope.model), is_dry_run=options.dry_run)
    prepared = prepare_revision(context, active, revision, action, model)
    return prepared.giving(replace(upload, memory_version=prepared.result, stored=True))


def _cohort(active: ActiveModel, samples: Sequence[Sample]) -> Cohort:
    return active.bundle.usable(Cohort.of(active.spec, samples))


def _doubts(
    active: ActiveModel, staying: Remembered, change: Reconciliation, options: SiteOptions
) -> list[Problem]:
    kept = active.bundle.usable(staying.cohort)
    doubts = reasons_to_refuse(active.bundle, kept, _cohort(active, change.new), options, [active.model])
    if not change.replaced:
        return doubts
    # Recorded outcomes come here already cut to what is complete.
    uploaded = [sample for sample in (*staying.by_id.values(), *change.new) if sample.score_id is None]
    if doubt := active.timing.doubt_of_update(uploaded, datetime.now(UTC)):
        doubts.append(Problem(doubt, active.spec.outcome.time_column))
    return doubts


def _knowing_twins(
    active: ActiveModel, remembered: Mapping[int, Sample], change: Reconciliation
) -> SiteModel:
    """The model in use, in which a replaced sample is its successor's patient, and is held out with it."""
    if not change.replaced:
        return active.model
    samples = dict(remembered)
    for new, keys in zip(change.new, change.earlier, strict=True):
        for key in keys:
            # Without an identifier, a patient is known by their features.
            case = (
                replace(samples[key].case, patient_id=new.case.patient_id)
                if new.case.patient_id
                else new.case
            )
            samples[key] = replace(samples[key], case=case)
    return replace(active.model, samples=_cohort(active, list(samples.values())))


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
    kind: VersionKind | None = None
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


@use_case(Role.STEWARD, rests_on=Basis.MEMORY)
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
