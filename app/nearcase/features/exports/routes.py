"""The route that exports a site's labelled cases."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from nearcase.features.access.admission import Steward
from nearcase.features.exports.files import Format, Source, export
from nearcase.runtime.http.responses import XLSX, download_headers

router = APIRouter(prefix="/v1/models/{model}", tags=["Onboarding"])


@router.get("/export", response_class=Response, responses={200: {"content": {"text/csv": {}, XLSX: {}}}})
async def export_the_labelled_cases(
    context: Steward,
    model: str,
    format: Format = "csv",
    only: Annotated[Source | None, Query(description="Leaves out the other kind of case.")] = None,
    skip_unreadable: Annotated[
        bool, Query(description="Accepts a table without the cases that today's version cannot read.")
    ] = False,
) -> Response:
    """Your site's scored cases with outcomes, and its samples, as a table for `train` and `validate`.

    The header `Outcomes-Waiting` counts the outcomes that are left out, or cut short, until they count.
    """
    chunks, waiting = await export(context, model, format, only, skip_unreadable=skip_unreadable)
    headers = download_headers(f"{model}-export", format) | {"Outcomes-Waiting": str(waiting.count)}
    return StreamingResponse(chunks, headers=headers)
