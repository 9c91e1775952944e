"""The route that reports a model's quality at a site."""

from fastapi import APIRouter, Response

from nearcase.features.access.admission import Steward
from nearcase.features.quality.report import QualityReport, quality_of
from nearcase.runtime.http.responses import json_response

router = APIRouter(prefix="/v1/models/{model}", tags=["Onboarding"])


@router.get("/quality", response_model=QualityReport)
async def read_the_quality(context: Steward, model: str) -> Response:
    """Whether the scores on your site's receipts came true, and whether its inputs have drifted."""
    return json_response(await quality_of(context, model))
