"""Recording what happened to scored patients, and remembering those cases on request."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np

from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput, NotFound, Problem
from nearcase.domain.outcomes.counting import RecordedOutcome, visit_numbers
from nearcase.domain.outcomes.timing import Wait
from nearcase.domain.outcomes.waiting import Waiting
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.kernels.arrays import Bools
from nearcase.services.models.library import Library
from nearcase.services.runtime.basis import Basis
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Overtaken, Prepared, use_case
from nearcase.services.sites.judging.ledger import ledger_of, packed, records_of, terms_of, with_changes
from nearcase.services.sites.judging.outcome_samples import corrections_of, samples_of
from nearcase.services.sites.judging.standing import Ruled
from nearcase.services.sites.remembering.memory import Upload, UploadOptions, prepare_upload
from nearcase.services.sites.remembering.revisions import Revision, prepare_revision, remembered_by
from nearcase.store.engine.database import Connection
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.labels import memory, outcomes
from nearcase.store.queries.scoring import scores
from nearcase.store.queries.scoring.records import Records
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


@use_case(Role.STEWARD, takes_turns=True, rests_on=Basis.SCORES)
async def record_outcomes(
    context: Context,
    model: str,
    read: Callable[[CaseReader], TableOutcomes],
    remember: UploadOptions | None = None,
) -> Prepared[Recorded]:
    """What was recorded, which is all or nothing. An outcome that is sent again corrects the earlier one."""
    active = await context.active_model(model)
    return await context.run_long(lambda: _prepare(context, active, read(active.reader), remember))


def _prepare(
    context: Context, active: ActiveModel, sent: TableOutcomes, remember: UploadOptions | None
) -> Prepared[Recorded]:
    library, scope, bundle = context.runtime.library, active.scope, active.bundle
    with context.runtime.database.reading() as connection:
        progress = outcomes.progress(connection, scope.site)
        by_row, others = _with_their_others(connection, active, _matched(connection, active, sent.rows))
        scored = [one.score.id for one in (*by_row.values(), *others)]
        is_remembered = bool(memory.made_from(connection, scope, active.stamp.memory_version, scored))
    new = records_of(library, bundle, list(by_row.values()))
    known = (
        ledger_of(library, scope, bundle).facts
        if active.timing.horizon
        else records_of(library, bundle, others)
    )
    ruled = Ruled.of(with_changes(known, new), active.timing)
    is_sent = np.isin(ruled.facts["seq"], new["seq"])
    corrections = _corrections(library, active, ruled, is_sent) if is_remembered else None
    samples = samples_of(library, active, ruled, by_row) if remember else None

    result = _result(active, ruled, is_sent)
    result = replace(result, warnings=(*sent.warnings, *result.warnings))
    audit = partial(context.audit, Action.RECORD_OUTCOME, active.scope.model)
    entries = [row for one in by_row.values() for row in audit(one.patient_id, detail=one.score.id).audit]
    upload = None
    if samples and remember:
        withdrawn = set(corrections.leaving).difference(corrections.origins) if corrections else ()
        upload = prepare_upload(context, active, samples, remember, withdrawn=withdrawn)
    elif corrections and corrections.leaving:
        upload = _prepare_corrections(context, active, corrections)
    made = (*(samples.samples if samples else ()), *(corrections.new if corrections else ()))
    relied_on = {one.patient_id or one.score.id for one in by_row.values()}
    relied_on |= {one.case.patient_id or one.score_id or "" for one in made}
    facts, terms = packed(new), terms_of(bundle)

    def write(connection: Connection) -> None:
        this_round = outcomes.next_round(connection, scope.site)
        # An outcome that changes no memory does not put another server's work out of date by itself.
        if not relied_on.isdisjoint(outcomes.changed_since(connection, scope, progress.round)):
            raise Overtaken
        if upload and upload.write:
            upload.write(connection)
        outcomes.record(connection, scope, this_round, list(by_row.values()), facts, terms)

    if upload is None:
        return Prepared(result, Records(entries), write)
    records = Records([*entries, *upload.records.audit])
    return Prepared(
        replace(result, samples=replace(upload.result, waiting=result.waiting)),
        records,
        write,
        upload.advances,
        upload.after_commit,
    )


def _corrections(library: Library, active: ActiveModel, ruled: Ruled, is_sent: Bools) -> Revision | None:
    """What the memory must change, if it holds any of the visits that were sent."""
    remembered, visits = remembered_by(library, active), visit_numbers(ruled.facts)
    among = np.isin(visits, visits[is_sent])
    if not len(remembered.made_from(ruled.facts[among])[0]):
        return None
    # With a horizon, what one outcome counts as depends on the others.
    return corrections_of(remembered, active, ruled, among | bool(active.timing.horizon))


def _prepare_corrections(context: Context, active: ActiveModel, corrections: Revision) -> Prepared[Upload]:
    prepared, count = prepare_revision(context, active, corrections, Action.ADD_SAMPLES), len(corrections.new)
    removed = len(corrections.leaving) - count
    return prepared.giving(Upload(count, count, 0, prepared.result, True, None, (), removed))


def _matched(
    connection: Connection, active: ActiveModel, rows: Sequence[OutcomeRow]
) -> dict[int, RecordedOutcome]:
    """Each outcome with its score, by row."""
    found = scores.by_id(connection, active.scope.site, {row.score_id for row in rows})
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
        *outcomes.of_patients(connection, active.scope, patients),
        *outcomes.by_seq(connection, unnamed),
    )
    others = {one.seq: one for one in stored}
    as_stored = {
        row: replace(one, recorded_at=others.pop(one.seq, one).recorded_at) for row, one in sent.items()
    }
    return as_stored, list(others.values())


def _result(active: ActiveModel, ruled: Ruled, is_sent: Bools) -> Recorded:
    judged, visits = (each[is_sent[each]] for each in (ruled.judged(Counter()), ruled.visits))
    waiting, count = ruled.waiting(visits, active.reader.zone), int(is_sent.sum())
    never = count - len(np.union1d(judged, visits[ruled.standings.waits[visits] != Wait.FOR_NOTHING]))
    return Recorded(count, len(judged), waiting, None, (*waiting.notices, *_uncounted(never)))


def _uncounted(count: int) -> list[Notice]:
    message = (
        f"Outcomes that are recorded but do not count towards quality: {count:,}. A patient counts once in "
        "365 days, and a score that was retracted, or made after its outcome, never counts. Judge past "
        "patients with a dry run of an upload."
    )
    return [Notice("not_counted", message)] if count else []
