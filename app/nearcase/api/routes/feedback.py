"""The route that lists clinicians' responses to CDS Hooks cards."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from nearcase.services.paging import Page
from nearcase.services.scoring.card_feedback import list_feedback
from nearcase.store.queries.scoring.feedback import FiledFeedback
from nearcase.web.admission import Steward
from nearcase.web.replies import json_response

router = APIRouter(prefix="/v1", tags=["FHIR and CDS Hooks"])


@router.get("/models/{model}/feedback", response_model=Page[FiledFeedback])
async def read_the_feedback(
    context: Steward, model: str, cursor: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> Response:
    """What clinicians did with this site's cards, with their comments, newest first."""
    return json_response(await list_feedback(context, model, cursor, limit))
