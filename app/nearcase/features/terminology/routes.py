"""A steward's view of the codes that a model could not read."""

from collections.abc import Sequence

from fastapi import APIRouter, Response
from typing_extensions import TypedDict

from nearcase.domain.spec.codes import UnmatchedCode
from nearcase.features.access.admission import Steward
from nearcase.features.terminology.unmatched import list_unmatched
from nearcase.runtime.http.responses import json_response

router = APIRouter(prefix="/v1/models/{model}", tags=["FHIR and CDS Hooks"])


class UnmatchedCodes(TypedDict):
    items: Sequence[UnmatchedCode]


@router.get("/unmatched-codes", response_model=UnmatchedCodes)
async def list_unmatched_codes(context: Steward, model: str) -> Response:
    """In how many of the site's records each arrived. Those that seem meant for a feature come first."""
    return json_response(UnmatchedCodes(items=await list_unmatched(context, model)))
