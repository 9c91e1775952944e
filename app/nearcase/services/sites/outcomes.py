"""Recording what happened to scored patients, and remembering those cases on request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Sample
from nearcase.domain.errors import InvalidInput, NotFound, Problem
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.counting import RecordedOutcome, counting
from nearcase.domain.scores.prediction import Notice
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.services.sites.memory import Upload, UploadOptions, prepare_upload
from nearcase.store.engine.database import Connection
from nearcase.store.queries import outcomes, scores
from nearcase.store.queries.audit import Action
from nearcase.store.queries.records import Records
from nearcase.tabular.cases import SCORE_ID, OutcomeRow, TableOutcomes, TableSamples


@dataclass(frozen=True)
class Recorded:
    recorded: int
    # How many of them `quality` judges.
    counted: int
    # What became of the cases, where they were to be remembered.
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
    with context.runtime.database.reading() as connection:
        by_row = _matched(connection, active, sent.rows)
        counted = _counted(connection, active, list(by_row.values()))
    result = Recorded(len(by_row), counted, None, (*sent.warnings, *_uncounted(len(by_row) - counted)))
    audit = partial(context.audit, Action.RECORD_OUTCOME, active.scope.model)
    entries = [row for one in by_row.values() for row in audit(one.patient_id, detail=one.score.id).audit]
    upload = (
        prepare_upload(context, active, _samples(context, active, by_row), remember) if remember else None
    )
    rows = outcomes.rows_of(by_row.values())

    def write(connection: Connection) -> None:
        if upload and upload.write:
            upload.write(connection)
        outcomes.UPSERT.run(connection, rows)

    if upload is None:
        return Prepared(result, Records(entries), write)
    records = Records([*entries, *upload.records.audit])
    return Prepared(
        replace(result, samples=upload.result), records, write, upload.advances, upload.after_commit
    )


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
    now, version = datetime.now(UTC), active.stamp.version
    return {
        row.row: RecordedOutcome(
            known[score_id].score, known[score_id].patient_id, row.outcome, version, row.outcome_at, now
        )
        for score_id, row in first.items()
    }


def _counted(connection: Connection, active: ActiveModel, sent: Sequence[RecordedOutcome]) -> int:
    patients = {one.patient_id for one in sent if one.patient_id}
    together = {one.score.id: one for one in outcomes.of_patients(connection, active.scope, patients)}
    for one in sent:
        together[one.score.id] = replace(one, recorded_at=together.get(one.score.id, one).recorded_at)
    by_patient = sorted(together.values(), key=lambda one: one.patient_id or "")
    return len({one.score.id for one in counting(by_patient)} & {one.score.id for one in sent})


def _uncounted(count: int) -> list[Notice]:
    message = (
        f"Outcomes that are recorded but do not count towards quality: {count:,}. A patient counts once in "
        "365 days, and a score that was retracted, or made after its outcome, never counts."
    )
    return [Notice("not_counted", message)] if count else []


def _samples(context: Context, active: ActiveModel, by_row: dict[int, RecordedOutcome]) -> TableSamples:
    """A sample for each unretracted visit from before its outcome. Of two scores of one visit, the later."""
    by_visit: dict[object, tuple[int, Sample]] = {}
    for row, one in sorted(by_row.items(), key=lambda item: item[1].score.scored_at):
        score = one.score
        if score.retracted_at or (one.outcome_at and one.outcome_at < score.observed_at):
            continue
        try:
            case = replace(
                context.runtime.library.case_of(score, active.bundle, allow_sparse=True),
                patient_id=one.patient_id,
            )
        except InvalidInput as error:
            raise InvalidInput.of(
                Problem(f"today's model cannot take this case: {error.message}", row=row)
            ) from None
        by_visit[one.patient_id or score.id, score.observed_at] = row, Sample(case, one.outcome)
    return TableSamples(
        [sample for _, sample in by_visit.values()], [row for row, _ in by_visit.values()], ()
    )
