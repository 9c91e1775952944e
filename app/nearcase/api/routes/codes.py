"""A steward's view of the codes that a model could not read."""

from collections.abc import Sequence

from fastapi import APIRouter, Response
from typing_extensions import TypedDict

from nearcase.domain.spec.codes import UnmatchedCode
from nearcase.services.terms.unmatched import unmatched_codes
from nearcase.web.admission import Steward
from nearcase.web.replies import json_response

router = APIRouter(prefix="/v1/models/{model}", tags=["FHIR and CDS Hooks"])


class UnmatchedCodes(TypedDict):
    items: Sequence[UnmatchedCode]


@router.get("/unmatched-codes", response_model=UnmatchedCodes)
async def list_unmatched_codes(context: Steward, model: str) -> Response:
    """In how many of the site's records each arrived. Those that seem meant for a feature come first."""
    return json_response(UnmatchedCodes(items=await unmatched_codes(context, model)))
