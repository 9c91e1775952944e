"""The routes that merge, unmerge and erase patients."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from pydantic import Field

from nearcase.features.access.admission import Steward
from nearcase.features.idempotency.http import answer
from nearcase.features.identity import erasure, merging
from nearcase.runtime.http.openapi import IDEMPOTENCY_KEY, takes_json
from nearcase.runtime.http.responses import json_reply, response_of
from nearcase.runtime.http.schemas import Body

router = APIRouter(prefix="/v1", tags=["Patients"])


class MergeBody(Body):
    into: str = Field(description="The identifier to keep.")


@router.post(
    "/patients/{patient_id:path}/merge", response_model=merging.Merge, openapi_extra=takes_json(MergeBody)
)
async def merge_two_identifiers(context: Steward, request: Request, patient_id: str) -> Response:
    """From now on both lead to one patient. Receipts keep the identifier that they were sent with."""
    sent, body = await MergeBody.read(request, context.limits)
    return await answer(request, body, merging.merge(context, patient_id, sent.into), json_reply)


@router.post(
    "/patients/{patient_id:path}/unmerge",
    response_model=merging.Unmerge,
    openapi_extra={"parameters": [IDEMPOTENCY_KEY]},
)
async def unmerge_an_identifier(context: Steward, request: Request, patient_id: str) -> Response:
    """Gives a merged identifier its own scores and samples back."""
    _, body = await Body.read_optional(request, context.limits)
    return await answer(request, body, merging.unmerge(context, patient_id), json_reply)


@dataclass(frozen=True)
class UnfinishedErasure:
    detail: str = (
        "The patient is erased from every answer, but a backup or another long read keeps their rows in the "
        "database's files. Those are overwritten as soon as it ends. This request is then answered with 404."
    )


@router.delete("/patients/{patient_id:path}", status_code=204, responses={202: {"model": UnfinishedErasure}})
async def erase_a_patient(context: Steward, patient_id: str) -> Response:
    """Removes the patient from scores, outcomes, stored replies and every memory version, for good."""
    if await erasure.erase(context, patient_id):
        return Response(status_code=204)
    return response_of(json_reply(UnfinishedErasure(), 202))
