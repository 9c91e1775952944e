"""A steward's routes: samples, memory versions, outcomes and quality."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from nearcase.api.access import Steward
from nearcase.api.documentation import takes_json, takes_rows
from nearcase.api.rows import outcomes_in, samples_in
from nearcase.api.schemas.requests import OutcomesBody, RollbackBody, SamplesBody
from nearcase.api.schemas.upload_views import RecordedView, UploadView, recorded_view, upload_view
from nearcase.evaluation.monitoring.quality import Quality
from nearcase.services.sites import memory, outcomes, quality, uploads
from nearcase.services.sites.uploads import UploadOptions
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
    call: Steward,
    request: Request,
    model: str,
    dry_run: bool = False,
    confirm: Confirm = False,
    restandardise: Annotated[bool | None, Query(description="For instruments that read differently.")] = None,
    prevalence: Annotated[float | None, Query(gt=0, lt=1, description="For a case-control sample.")] = None,
) -> Response:
    """Fits the model to your site from its own rows, all or none, with nothing retrained."""
    sent = await read_file(request, call.runtime.limits.table_bytes)
    options = UploadOptions(dry_run, confirm, restandardise, prevalence)
    work = partial(uploads.add_samples, call, model, partial(samples_in, sent), options)
    return await answer(
        call,
        request,
        sent.data,
        work,
        lambda upload: json_reply(upload_view(upload), 201 if upload.stored else 200),
    )


@router.get("/memory", response_model=memory.Memory)
async def list_the_memory_versions(call: Steward, model: str) -> Response:
    return json_response(await memory.memory_of(call, model))


@router.post("/memory/rollback", response_model=memory.Memory, openapi_extra=takes_json(RollbackBody))
async def roll_the_memory_back(call: Steward, request: Request, model: str) -> Response:
    """Makes another version the active one. It gives exactly the scores that it gave before."""
    sent, body = await RollbackBody.read(request, call.runtime.limits)
    return await answer(call, request, body, partial(memory.roll_back, call, model, sent.to), json_reply)


@router.post("/outcomes", response_model=RecordedView, openapi_extra=takes_rows(OutcomesBody))
async def record_outcomes(
    call: Steward,
    request: Request,
    model: str,
    remember: Annotated[bool, Query(description="Also adds these cases to the memory.")] = False,
    confirm: Confirm = False,
) -> Response:
    """What happened to scored patients, all or none. Sending one again corrects it."""
    sent = await read_file(request, call.runtime.limits.table_bytes)
    options = UploadOptions(confirm=confirm) if remember else None
    work = partial(outcomes.record_outcomes, call, model, partial(outcomes_in, sent), options)
    return await answer(call, request, sent.data, work, lambda recorded: json_reply(recorded_view(recorded)))


@router.get("/quality", response_model=Quality)
async def read_the_quality(call: Steward, model: str) -> Response:
    """Whether the probabilities on your site's receipts came true, and whether its inputs have drifted."""
    return json_response(await quality.quality_of(call, model))
