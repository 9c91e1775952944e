"""The route that lists clinicians' responses to CDS Hooks cards."""

from fastapi import APIRouter, Response

from nearcase.features.access.admission import Steward
from nearcase.features.feedback.queries import FiledFeedback
from nearcase.features.feedback.responses import list_feedback
from nearcase.runtime.http.responses import json_response
from nearcase.runtime.http.schemas import Limit
from nearcase.runtime.paging import Page

router = APIRouter(prefix="/v1", tags=["FHIR and CDS Hooks"])


@router.get("/models/{model}/feedback", response_model=Page[FiledFeedback])
async def read_the_feedback(
    context: Steward, model: str, cursor: str | None = None, limit: Limit = 100
) -> Response:
    """What clinicians did with this site's cards, with their comments, newest first."""
    return json_response(await list_feedback(context, model, cursor, limit))
