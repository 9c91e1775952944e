"""The routes for a site's samples and memory versions."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, SkipValidation

from nearcase.domain.reading import CaseReader
from nearcase.features.access.admission import Steward
from nearcase.features.idempotency.http import answer
from nearcase.features.memory import samples, uploads
from nearcase.features.memory.uploads import Upload, UploadOptions
from nearcase.features.memory.versions import MemoryHistory, list_versions, roll_back
from nearcase.features.memory.views import AlikeAnswer, Confirm, UploadView, outcome_view, upload_view
from nearcase.inspection.uploads import read_upload
from nearcase.runtime.http.bodies import SentFile, read_file
from nearcase.runtime.http.openapi import takes_json, takes_rows
from nearcase.runtime.http.responses import Reply, json_reply, json_response
from nearcase.runtime.http.schemas import Body, CaseBody, Limit, is_json, json_rows
from nearcase.runtime.paging import Page
from nearcase.tabular.cases import TableSamples
from nearcase.tabular.files.table import read_table

router = APIRouter(prefix="/v1/models/{model}", tags=["Onboarding"])


class SampleBody(CaseBody):
    outcome: SkipValidation[float | str | bool]
    time: SkipValidation[float | str | dict[str, float | str] | None] = Field(
        None,
        description="For time to an event, how long follow-up lasted: a number in the model's unit, "
        '{"value": 18, "unit": "months"}, or the date on which it ended.',
    )


class SamplesBody(Body):
    samples: list[SkipValidation[SampleBody]] = Field(min_length=1)


class RollbackBody(Body):
    to: int = Field(ge=0, description="A memory version. 0 is the model as trained.")


def samples_in(sent: SentFile, reader: CaseReader) -> TableSamples:
    most = reader.limits.table_rows
    if is_json(sent):
        return json_rows(sent, reader, most, SamplesBody, SampleBody).with_features().samples()
    return read_upload(read_table(sent.data, sent.charset, reader.limits), reader)


def _upload_reply(upload: Upload) -> Reply:
    return json_reply(upload_view(upload), 201 if upload.stored else 200)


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
    replaces: Annotated[
        int | None, Query(ge=1, description="The memory version of an upload to take out for this one.")
    ] = None,
) -> Response:
    """Fits the model to your site from its own rows, all or none, with nothing retrained."""
    sent = await read_file(request, context.limits.table_bytes)
    options = UploadOptions(dry_run, confirm, restandardise, prevalence, alike, replaces)
    upload = uploads.add_samples(context, model, partial(samples_in, sent), options)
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


@router.get("/memory", response_model=MemoryHistory)
async def list_the_memory_versions(context: Steward, model: str) -> Response:
    return json_response(await list_versions(context, model))


@router.post("/memory/rollback", response_model=MemoryHistory, openapi_extra=takes_json(RollbackBody))
async def roll_the_memory_back(context: Steward, request: Request, model: str) -> Response:
    """Makes another version the active one. It gives exactly the scores that it gave before."""
    sent, body = await RollbackBody.read(request, context.limits)
    return await answer(request, body, roll_back(context, model, sent.to), json_reply)
