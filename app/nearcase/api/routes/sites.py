"""A steward's routes: samples, memory versions, outcomes and quality."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, cast

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from typing_extensions import TypedDict

from nearcase.api.documentation import takes_json, takes_rows
from nearcase.api.requests import OutcomesBody, RollbackBody, SamplesBody, outcomes_in, samples_in
from nearcase.api.routes.patients import Limit
from nearcase.api.score_views import outcome_view
from nearcase.domain.linkage.resent_rows import Alike
from nearcase.domain.outcomes.waiting import Waiting
from nearcase.domain.scores.prediction import Notice
from nearcase.evaluation.forecasts import AnyOutline
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.monitoring.column_comparison import ColumnComparison
from nearcase.evaluation.monitoring.quality import Quality
from nearcase.onboarding.assessment import Verdict
from nearcase.services.paging import Page
from nearcase.services.sites import export
from nearcase.services.sites.judging import outcomes, quality
from nearcase.services.sites.judging.outcomes import Recorded
from nearcase.services.sites.remembering import memory, samples
from nearcase.services.sites.remembering.memory import Upload, UploadOptions
from nearcase.store.queries.scoring.records import Reply
from nearcase.web.admission import Steward
from nearcase.web.bodies import read_file
from nearcase.web.replies import XLSX, answer, download_headers, json_reply, json_response

router = APIRouter(prefix="/v1/models/{model}", tags=["Onboarding"])

_NONE_NEW = "No row is new to the memory, so nothing has changed."
_NONE_DUE = "No row is both due and new to the memory, so no score changes."
_CORRECTED = "The remembered rows are in line with their corrections."

AlikeAnswer = Annotated[
    Alike | None,
    Query(description="Whether rows that match remembered ones are the same patients, if asked."),
]
Confirm = Annotated[bool, Query(description="Accepts rows that look reversed, one-sided or in another unit.")]


class UploadView(TypedDict):
    """`before` and `after` judge the uploaded rows, each by a model that has not seen it.

    `change` is that of the figure named in `judged_by`, and decides the verdict. A gain is negative.
    """

    added: int
    replaced: int
    removed: int
    duplicates: int
    waiting: Waiting
    stored: bool
    memory_version: int
    before: AnyOutline | None
    after: AnyOutline | None
    judged_by: str | None
    change: Estimate | None
    brier_change: Estimate | None
    verdict: Verdict | None
    summary: str
    columns: Sequence[ColumnComparison]
    warnings: Sequence[Notice]


class RecordedView(TypedDict):
    """`counted` is how many of them `quality` judges. `samples` is what became of the memory, if anything."""

    recorded: int
    counted: int
    waiting: Waiting
    samples: UploadView | None
    warnings: Sequence[Notice]


def _upload_view(upload: Upload) -> UploadView:
    report = upload.report
    return {
        "added": upload.added,
        "replaced": upload.replaced,
        "removed": upload.removed,
        "duplicates": upload.duplicates,
        "waiting": upload.waiting,
        "stored": upload.stored,
        "memory_version": upload.memory_version,
        "before": cast(AnyOutline, report.before) if report else None,
        "after": cast(AnyOutline, report.after) if report else None,
        "judged_by": report.judged_by if report else None,
        "change": report.change if report else None,
        "brier_change": report.brier_change if report else None,
        "verdict": report.verdict if report else None,
        "summary": _summary(upload),
        "columns": report.columns if report else (),
        "warnings": upload.warnings,
    }


def _summary(upload: Upload) -> str:
    if upload.report:
        return upload.report.summary
    return (
        _CORRECTED if upload.replaced or upload.removed else _NONE_DUE if upload.waiting.count else _NONE_NEW
    )


def _upload_reply(upload: Upload) -> Reply:
    return json_reply(_upload_view(upload), 201 if upload.stored else 200)


def _recorded_reply(recorded: Recorded) -> Reply:
    upload = _upload_view(recorded.samples) if recorded.samples else None
    return json_reply(vars(recorded) | {"samples": upload})


@router.post(
    "/samples",
    status_code=201,
    response_model=UploadView,
    responses={200: {"model": UploadView, "description": "A dry run, or no row was new."}},
    openapi_extra=takes_rows(SamplesBody),
)
async def add_samples(
    context: Steward,
    request: Request,
    model: str,
    dry_run: bool = False,
    confirm: Confirm = False,
    restandardise: Annotated[bool | None, Query(description="For instruments that read differently.")] = None,
    prevalence: Annotated[float | None, Query(gt=0, lt=1, description="For a case-control sample.")] = None,
    alike: AlikeAnswer = None,
) -> Response:
    """Fits the model to your site from its own rows, all or none, with nothing retrained."""
    sent = await read_file(request, context.limits.table_bytes)
    options = UploadOptions(dry_run, confirm, restandardise, prevalence, alike)
    upload = memory.add_samples(context, model, partial(samples_in, sent), options)
    return await answer(request, sent.data, upload, _upload_reply)


@router.get("/samples", response_model=Page[samples.ListedSample])
async def list_the_samples(
    context: Steward, model: str, cursor: str | None = None, limit: Limit = 100
) -> Response:
    """The rows of the memory version in use, and those that wait for their horizon, oldest first."""
    page = await samples.list_samples(context, model, cursor, limit)
    return json_response(
        Page([replace(one, outcome=outcome_view(one.outcome)) for one in page.items], page.next)
    )


@router.delete("/samples/{sample_id}", status_code=204)
async def remove_a_sample(context: Steward, model: str, sample_id: str) -> None:
    """Makes a memory version without this row. Earlier versions keep it."""
    await samples.remove_sample(context, model, sample_id)


@router.get("/memory", response_model=memory.MemoryHistory)
async def list_the_memory_versions(context: Steward, model: str) -> Response:
    return json_response(await memory.history(context, model))


@router.post("/memory/rollback", response_model=memory.MemoryHistory, openapi_extra=takes_json(RollbackBody))
async def roll_the_memory_back(context: Steward, request: Request, model: str) -> Response:
    """Makes another version the active one. It gives exactly the scores that it gave before."""
    sent, body = await RollbackBody.read(request, context.limits)
    return await answer(request, body, memory.roll_back(context, model, sent.to), json_reply)


@router.post("/outcomes", response_model=RecordedView, openapi_extra=takes_rows(OutcomesBody))
async def record_outcomes(
    context: Steward,
    request: Request,
    model: str,
    remember: Annotated[bool, Query(description="Also adds these cases to the memory.")] = False,
    confirm: Confirm = False,
    alike: AlikeAnswer = None,
) -> Response:
    """What happened to scored patients, all or none. Sending one again corrects it."""
    sent = await read_file(request, context.limits.table_bytes)
    options = UploadOptions(confirm=confirm, alike=alike) if remember else None
    recording = outcomes.record_outcomes(context, model, partial(outcomes_in, sent), options)
    return await answer(request, sent.data, recording, _recorded_reply)


@router.get("/export", response_class=Response, responses={200: {"content": {"text/csv": {}, XLSX: {}}}})
async def export_the_labelled_cases(
    context: Steward,
    model: str,
    format: export.Format = "csv",
    only: Annotated[export.Source | None, Query(description="Leaves out the other kind of case.")] = None,
    skip_unreadable: Annotated[
        bool, Query(description="Accepts a table without the cases that today's version cannot read.")
    ] = False,
) -> Response:
    """Your site's scored cases with outcomes, and its samples, as a table for `train` and `validate`."""
    chunks = await export.export(context, model, format, only, skip_unreadable=skip_unreadable)
    return StreamingResponse(chunks, headers=download_headers(f"{model}-export", format))


@router.get("/quality", response_model=Quality)
async def read_the_quality(context: Steward, model: str) -> Response:
    """Whether the scores on your site's receipts came true, and whether its inputs have drifted."""
    return json_response(await quality.quality_of(context, model))
