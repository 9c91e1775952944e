"""Appending a site's samples to its memory: all of them or none, and with the evidence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from nearcase.bundle.site_model import SiteModel, SiteOptions
from nearcase.domain.access import Role
from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.new_samples import Difference, difference
from nearcase.domain.errors import InvalidInput, Problem, SuspectUpload
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.onboarding.assessment import assess_upload
from nearcase.onboarding.upload_checks import suspicions
from nearcase.onboarding.verdict import UploadReport
from nearcase.services.runtime.context import Call, Subject, use_case
from nearcase.services.runtime.model_cache import Served
from nearcase.store.engine.bulk import Rows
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


@dataclass(frozen=True)
class _NewVersion:
    version: memory.MemoryVersion
    model: SiteModel
    rows: Rows
    change: Difference


@dataclass(frozen=True)
class Plan:
    """An upload that has been judged, and not yet committed."""

    served: Served
    upload: Upload
    subjects: list[Subject]
    new: _NewVersion | None = None

    async def commit(
        self, call: Call, records: Records, also: Callable[[Connection], None] | None = None
    ) -> None:
        new, scope = self.new, self.served.scope
        if new is None:
            return await call.commit(records, also)

        def write(connection: Connection) -> None:
            memory.add_version(connection, scope, new.version, new.rows, new.change.replaced)
            if also:
                also(connection)

        await call.commit(records, write, advances=True)
        state = call.site.memories[scope.model].moved_to(new.version.version)
        return call.runtime.models.keep(scope, state, new.model)


@use_case(Role.STEWARD)
async def add_samples(
    call: Call, model: str, read: Callable[[CaseReader], TableSamples], options: UploadOptions
) -> Upload:
    def judge(served: Served) -> tuple[Plan, Records]:
        plan = plan_upload(call, served, read(served.reader), options)
        if options.dry_run:
            return plan, call.records(Action.TRY_SAMPLES, model)
        return plan, call.records(Action.ADD_SAMPLES, model, plan.subjects, result=plan.upload)

    # Taking turns spares a second upload the work that the first would put out of date.
    async with call.runtime.memory_turns[call.site.name]:
        await call.refresh()
        served = await call.served(model)
        plan, records = await call.run_long(lambda: judge(served))
        await plan.commit(call, records)
    return plan.upload


def plan_upload(call: Call, served: Served, sent: TableSamples, options: UploadOptions) -> Plan:
    scope, active = served.scope, served.stamp.memory_version
    with call.runtime.database.reading() as connection:
        versions = memory.versions(connection, scope)
    remembered = {one.id: one.sample for one in call.runtime.library.memory_of(scope, active, served.bundle)}
    current = served.model.options
    wanted = _site_options(current, options, has_samples=bool(remembered))
    change = difference(remembered, [_filed(call, sample) for sample in sent.samples], sent.row_numbers)
    upload = Upload(
        len(change.new), len(change.replaced), change.duplicates, active, False, None, sent.warnings
    )
    if not change.new and (wanted == current or not remembered):
        return Plan(served, upload, [])

    kept = Cohort.of(
        served.spec, [sample for key, sample in remembered.items() if key not in change.replaced]
    )
    new = Cohort.of(served.spec, change.new)
    doubts = suspicions(served.bundle, kept, new, wanted)
    if doubts and not options.confirm:
        reasons = " ".join(map(str, doubts))
        raise SuspectUpload(
            f"{reasons} If the rows are right as they are, send them again with confirm=true.", doubts
        )
    model, report = assess_upload(served.model, kept, new, wanted)
    confirmed = (Notice("confirmed", str(doubt)) for doubt in doubts)
    upload = replace(upload, report=report, warnings=(*sent.warnings, *report.warnings, *confirmed))
    if options.dry_run:
        return Plan(served, upload, [])

    number = max(versions, default=0) + 1
    version = memory.MemoryVersion(
        number,
        active,
        wanted.restandardise,
        wanted.prevalence,
        report.verdict,
        datetime.now(UTC),
        call.caller.id,
    )
    patients = dict.fromkeys([None, *new.patient_ids])
    return Plan(
        served,
        replace(upload, memory_version=number, stored=True),
        [(patient_id, f"memory version {number}") for patient_id in patients],
        _NewVersion(version, model, memory.rows_of(scope, number, served.stamp.version, change.new), change),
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


def _filed(call: Call, sample: Sample) -> Sample:
    into = call.site.merged_into.get(sample.case.patient_id or "")
    return sample if into is None else Sample(replace(sample.case, patient_id=into), sample.outcome)
