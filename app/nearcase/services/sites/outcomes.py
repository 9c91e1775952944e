"""Recording what happened to scored patients, and remembering those cases on request."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput, NotFound, Problem
from nearcase.domain.outcomes.counting import RecordedOutcome, one_for_each_visit
from nearcase.domain.outcomes.waiting import Waiting
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.services.models.library import Library
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.sites.memory import Upload, UploadOptions, prepare_upload
from nearcase.services.sites.outcome_samples import corrections_of, samples_of, visit_scored
from nearcase.services.sites.revisions import Revision, prepare_revision, remembered_by
from nearcase.services.sites.standing import Standings, readable
from nearcase.store.engine.database import Connection
from nearcase.store.queries import memory, outcomes, scores
from nearcase.store.queries.audit import Action
from nearcase.store.queries.records import Records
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


@use_case(Role.STEWARD, takes_turns=True)
async def record_outcomes(
    context: Context,
    model: str,
    read: Callable[[CaseReader], TableOutcomes],
    remember: UploadOptions | None = None,
) -> Prepared[Recorded]:
    """What was recorded, which is all or nothing. An outcome that is sent again corrects the earlier one."""
    await context.refresh()
    active = await context.active_model(model)
    return await context.run_long(lambda: _prepare(context, active, read(active.reader), remember))


def _prepare(
    context: Context, active: ActiveModel, sent: TableOutcomes, remember: UploadOptions | None
) -> Prepared[Recorded]:
    library, samples, corrections = context.runtime.library, None, None
    with context.runtime.database.reading() as connection:
        by_row = _matched(connection, active, sent.rows)
        row_of = {one.score.id: row for row, one in by_row.items()}
        theirs = list(readable(_with_their_others(connection, active, by_row.values()), active, library))
        everyone = partial(_of_everyone, connection, active, library, theirs)
        standings = Standings.of(everyone(), active)
        visits = set(map(visit_scored, by_row.values()))
        of_visits = [one for one in theirs if visit_scored(one) in visits]
        if memory.made_from(
            connection, active.scope, active.stamp.memory_version, [one.score.id for one in of_visits]
        ):
            # With a horizon, what one outcome counts as depends on the others.
            recorded = everyone() if active.timing.horizon else of_visits
            corrections = corrections_of(remembered_by(context, active), standings, recorded)
        if remember:
            # With a horizon, events and their absence arrive at different times. Remembering only what
            # comes in one request would choose by the outcome.
            chosen = (
                everyone() if active.timing.horizon else (one for one in theirs if one.score.id in row_of)
            )
            samples = samples_of(connection, active, library, standings, chosen, row_of)
    result = _result(active, standings, theirs, row_of)
    result = replace(result, warnings=(*sent.warnings, *result.warnings))
    audit = partial(context.audit, Action.RECORD_OUTCOME, active.scope.model)
    entries = [row for one in by_row.values() for row in audit(one.patient_id, detail=one.score.id).audit]
    upload = None
    if samples and remember:
        withdrawn = set(corrections.leaving).difference(corrections.origins) if corrections else ()
        upload = prepare_upload(context, active, samples, remember, withdrawn=withdrawn)
    elif corrections and corrections.leaving:
        upload = _prepare_corrections(context, active, corrections)
    rows = outcomes.rows_of(by_row.values())

    def write(connection: Connection) -> None:
        if upload and upload.write:
            upload.write(connection)
        outcomes.UPSERT.run(connection, rows)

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
                score, patient_id, row.outcome, active.stamp.version, at, now, now
            )
    if problems:
        raise InvalidInput.of(*problems)
    return recorded


def _with_their_others(
    connection: Connection, active: ActiveModel, sent: Collection[RecordedOutcome]
) -> list[RecordedOutcome]:
    """All these patients' outcomes as they will be stored, a patient's together."""
    patients = {one.patient_id for one in sent if one.patient_id}
    together = {one.score.id: one for one in outcomes.of_patients(connection, active.scope, patients)}
    for one in sent:
        together[one.score.id] = replace(one, recorded_at=together.get(one.score.id, one).recorded_at)
    return sorted(together.values(), key=lambda one: one.patient_id or "")


def _of_everyone(
    connection: Connection, active: ActiveModel, library: Library, theirs: Sequence[RecordedOutcome]
) -> Iterator[RecordedOutcome]:
    """The site's outcomes, with `theirs` in the place of those stored."""
    score_ids = {one.score.id for one in theirs}
    stored = outcomes.of_scope(connection, active.scope)
    yield from readable((one for one in stored if one.score.id not in score_ids), active, library)
    yield from theirs


def _result(
    active: ActiveModel, standings: Standings, theirs: Sequence[RecordedOutcome], sent: Collection[str]
) -> Recorded:
    counted = {one.score.id for one, *_ in standings.forecasts(theirs, Counter()) if one.score.id in sent}
    visits = [one for one in one_for_each_visit(theirs) if one.score.id in sent]
    waits = {one.score.id: (one.score.observed_at, standings.ruling(one.claim).wait) for one in visits}
    waiting = Waiting.of(waits.values(), active.timing, active.reader.zone)
    never = len(sent) - len(counted | {score_id for score_id, (_, wait) in waits.items() if wait})
    return Recorded(len(sent), len(counted), waiting, None, (*waiting.notices, *_uncounted(never)))


def _uncounted(count: int) -> list[Notice]:
    message = (
        f"Outcomes that are recorded but do not count towards quality: {count:,}. A patient counts once in "
        "365 days, and a score that was retracted, or made after its outcome, never counts. Judge past "
        "patients with a dry run of an upload."
    )
    return [Notice("not_counted", message)] if count else []
