"""Recording what happened to scored patients, and remembering those cases on request."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.times import latest_meaning
from nearcase.domain.errors import InvalidInput, NotFound, Problem
from nearcase.domain.outcomes.timing import Wait
from nearcase.domain.outcomes.waiting import Waiting
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.features.audit.actions import Action
from nearcase.features.audit.entries import audit_each
from nearcase.features.memory import queries as memory_queries
from nearcase.features.memory.active_model import ActiveModel, active_model, memory_of
from nearcase.features.memory.revisions import Revision, revise
from nearcase.features.memory.uploads import Upload, UploadOptions, add_to_memory
from nearcase.features.models.bundles import BundleCache
from nearcase.features.outcomes import queries
from nearcase.features.outcomes.counting import RecordedOutcome, visit_numbers
from nearcase.features.outcomes.eligibility import EligibleOutcomes
from nearcase.features.outcomes.records import OutcomeCache, records_of, with_changes
from nearcase.features.outcomes.remembered_visits import RememberedVisits
from nearcase.features.outcomes.remembering import corrections_of, samples_of
from nearcase.features.patients.departures import replace_events
from nearcase.features.patients.queries.endpoints import Event
from nearcase.features.receipts import queries as receipt_queries
from nearcase.kernels.arrays import Bools
from nearcase.runtime.context import Context
from nearcase.runtime.database.connections import Connection, WriteConflict
from nearcase.runtime.database.schema import Scope
from nearcase.runtime.retry_scope import RetryScope
from nearcase.runtime.unit_of_work import UnitOfWork, use_case
from nearcase.tabular.cases import OUTCOME_AT, SCORE_ID, OutcomeRow, TableOutcomes
from nearcase.tabular.follow_up import TIME


@dataclass(frozen=True)
class Recorded:
    recorded: int
    # How many of them `quality` judges.
    counted: int
    waiting: Waiting
    # What became of the cases, where they were to be remembered or were remembered already.
    samples: Upload | None
    warnings: tuple[Notice, ...]


@use_case(Role.STEWARD, is_serialised=True, invalidated_by=RetryScope.SCORES)
async def record_outcomes(
    work: UnitOfWork,
    model: str,
    read: Callable[[CaseReader], TableOutcomes],
    remember: UploadOptions | None = None,
) -> Recorded:
    """What was recorded, which is all or nothing. An outcome that is sent again corrects the earlier one."""
    active = await active_model(work, model)
    return await work.run_long(lambda: _record(work, active, read(active.reader), remember))


def _record(
    work: UnitOfWork, active: ActiveModel, sent: TableOutcomes, remember: UploadOptions | None
) -> Recorded:
    bundles, scope, bundle = work.runtime[BundleCache], active.scope, active.bundle
    with work.runtime.database.reading() as connection:
        progress = queries.progress(connection, scope.site)
        by_row, others = _with_their_others(connection, active, _matched(connection, active, sent.rows))
        scored = [one.score.id for one in (*by_row.values(), *others)]
        is_remembered = bool(memory_queries.made_from(connection, scope, active.stamp.memory_version, scored))
    recorded = list(by_row.values())
    new = records_of(bundles, bundle, recorded)
    if active.timing.horizon:
        known = work.runtime[OutcomeCache].records(scope, bundle)
    else:
        known = records_of(bundles, bundle, others)
    eligible = EligibleOutcomes.of(with_changes(known, new), active.timing)
    is_sent = np.isin(eligible.records["seq"], new["seq"])
    corrections = _corrections(work, active, eligible, is_sent) if is_remembered else None
    samples = samples_of(work, active, eligible, by_row) if remember else None

    made = (*(samples.samples if samples else ()), *(corrections.new if corrections else ()))
    work.write(_check_still_true, scope, progress.round, recorded, made)
    work.write(queries.record, scope, recorded)
    _note_events(work, active, recorded, others)
    audit_each(work, Action.RECORD_OUTCOME, scope.model, [(one.patient_id, one.score.id) for one in recorded])

    result, upload = _result(active, eligible, is_sent), None
    if samples and remember:
        withdrawn = set(corrections.leaving).difference(corrections.origins) if corrections else ()
        upload = add_to_memory(work, active, samples, remember, withdrawn=withdrawn)
    elif corrections and corrections.leaving:
        count, version = len(corrections.new), revise(work, active, corrections, Action.ADD_SAMPLES)
        upload = Upload(count, count, 0, version, True, None, (), len(corrections.leaving) - count)
    upload = upload and replace(upload, waiting=result.waiting)
    return replace(result, samples=upload, warnings=(*sent.warnings, *result.warnings))


def _note_events(
    work: UnitOfWork,
    active: ActiveModel,
    recorded: Sequence[RecordedOutcome],
    others: Sequence[RecordedOutcome],
) -> None:
    """Tells the worklist. The last word on a visit holds, whichever of its scores it was recorded for."""
    visits = {
        (one.patient_id, one.score.observed_at): one
        for one in sorted(recorded, key=lambda one: one.seq)
        if one.patient_id and not one.score.retracted_at
    }
    replaced = [
        one.score.id for one in (*recorded, *others) if (one.patient_id, one.score.observed_at) in visits
    ]
    events = [
        Event(
            patient_id, one.score.id, max(visit, latest_meaning(one.outcome_at or visit, active.reader.zone))
        )
        for (patient_id, visit), one in visits.items()
        if active.bundle.model.task.reader.ends_risk(one.outcome)
    ]
    replace_events(work, active.scope, {patient_id for patient_id, _ in visits}, replaced, events)


def _check_still_true(
    connection: Connection,
    scope: Scope,
    as_of: int,
    recorded: Sequence[RecordedOutcome],
    made: Sequence[Sample],
) -> None:
    """Raises WriteConflict after another outcome or a retraction, which leave the snapshot as it is."""
    subjects = {one.patient_id or one.score.id for one in recorded}
    subjects |= {one.case.patient_id or one.score_id or "" for one in made}
    queries.check_unchanged(connection, scope, as_of, subjects)
    if receipt_queries.any_retracted(connection, [one.score_id for one in made if one.score_id]):
        raise WriteConflict


def _corrections(
    context: Context, active: ActiveModel, eligible: EligibleOutcomes, is_sent: Bools
) -> Revision | None:
    """What the memory must change, if it holds any of the visits that were sent."""
    remembered, visits = RememberedVisits(memory_of(context, active)), visit_numbers(eligible.records)
    among = np.isin(visits, visits[is_sent])
    if not len(remembered.made_from(eligible.records[among])[0]):
        return None
    # With a horizon, what one outcome counts as depends on the others.
    return corrections_of(remembered, active, eligible, among | bool(active.timing.horizon))


def _matched(
    connection: Connection, active: ActiveModel, rows: Sequence[OutcomeRow]
) -> dict[int, RecordedOutcome]:
    """Each outcome with its score, by row."""
    found = receipt_queries.by_id(connection, active.scope.site, {row.score_id for row in rows})
    known = {score_id: one for score_id, one in found.items() if one.score.model.name == active.scope.model}
    if unknown := [row.row for row in rows if row.score_id not in known]:
        raise NotFound.of(
            *(Problem("this site has no such score from this model.", SCORE_ID, row) for row in unknown)
        )
    first: dict[str, OutcomeRow] = {}
    if clashes := [row for row in rows if replace(first.setdefault(row.score_id, row), row=row.row) != row]:
        raise InvalidInput.of(
            *(
                Problem(f"has another outcome in row {first[row.score_id].row}. Keep one.", SCORE_ID, row.row)
                for row in clashes
            )
        )
    now, recorded, problems = datetime.now(UTC), {}, []
    for score_id, row in first.items():
        score, patient_id = known[score_id].score, known[score_id].patient_id
        try:
            at = row.outcome_at if row.days is None else score.observed_at + timedelta(row.days)
            at = active.timing.checked_date(score.observed_at, at, now, active.reader.zone)
        except InvalidInput as error:
            problems.append(Problem(error.message, OUTCOME_AT if row.days is None else TIME, row.row))
        else:
            recorded[row.row] = RecordedOutcome(
                score, patient_id, row.outcome, active.stamp.version, at, now, now, known[score_id].seq
            )
    if problems:
        raise InvalidInput.of(*problems)
    return recorded


def _with_their_others(
    connection: Connection, active: ActiveModel, sent: Mapping[int, RecordedOutcome]
) -> tuple[dict[int, RecordedOutcome], list[RecordedOutcome]]:
    """The outcomes as they will be stored, and these patients' other ones."""
    patients = {one.patient_id for one in sent.values() if one.patient_id}
    unnamed = [one.seq for one in sent.values() if not one.patient_id]
    stored = (
        *queries.of_patients(connection, active.scope, patients),
        *queries.by_seq(connection, unnamed),
    )
    others = {one.seq: one for one in stored}
    as_stored = {
        row: replace(one, recorded_at=others.pop(one.seq, one).recorded_at) for row, one in sent.items()
    }
    return as_stored, list(others.values())


def _result(active: ActiveModel, eligible: EligibleOutcomes, is_sent: Bools) -> Recorded:
    judged, visits = (each[is_sent[each]] for each in (eligible.judged(Counter()), eligible.visits))
    waiting, count = eligible.waiting(visits, active.reader.zone), int(is_sent.sum())
    never = count - len(np.union1d(judged, visits[eligible.effective.waits[visits] != Wait.FOR_NOTHING]))
    return Recorded(count, len(judged), waiting, None, (*waiting.notices, *_uncounted(never)))


def _uncounted(count: int) -> list[Notice]:
    message = (
        f"Outcomes that are recorded but do not count towards quality: {count:,}. A patient counts once in "
        "365 days, and a score that was retracted, or made after its outcome, never counts. Judge past "
        "patients with a dry run of an upload."
    )
    return [Notice("not_counted", message)] if count else []
