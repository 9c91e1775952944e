"""A steward's routes: samples, memory versions, outcomes and quality."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from nearcase.api.documentation import takes_json, takes_rows
from nearcase.api.rows import outcomes_in, samples_in
from nearcase.api.schemas.requests import OutcomesBody, RollbackBody, SamplesBody
from nearcase.api.schemas.upload_views import RecordedView, UploadView, recorded_reply, upload_reply
from nearcase.evaluation.monitoring.quality import Quality
from nearcase.services.sites import memory, outcomes, quality, uploads
from nearcase.services.sites.uploads import UploadOptions
from nearcase.web.admission import Steward
from nearcase.web.bodies import read_file
from nearcase.web.replies import answer, json_reply, json_response

router = APIRouter(prefix="/v1/models/{model}", tags=["Onboarding"])

Confirm = Annotated[bool, Query(description="Accepts rows that look reversed, one-sided or in another unit.")]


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
) -> Response:
    """Fits the model to your site from its own rows, all or none, with nothing retrained."""
    sent = await read_file(request, context.limits.table_bytes)
    options = UploadOptions(dry_run, confirm, restandardise, prevalence)
    upload = uploads.add_samples(context, model, partial(samples_in, sent), options)
    return await answer(request, sent.data, upload, upload_reply)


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
) -> Response:
    """What happened to scored patients, all or none. Sending one again corrects it."""
    sent = await read_file(request, context.limits.table_bytes)
    options = UploadOptions(confirm=confirm) if remember else None
    recording = outcomes.record_outcomes(context, model, partial(outcomes_in, sent), options)
    return await answer(request, sent.data, recording, recorded_reply)


@router.get("/quality", response_model=Quality)
async def read_the_quality(context: Steward, model: str) -> Response:
    """Whether the probabilities on your site's receipts came true, and whether its inputs have drifted."""
    return json_response(await quality.quality_of(context, model))
