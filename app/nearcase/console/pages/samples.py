"""A site's labelled cases: seeing and removing the samples of its memory, and exporting them all."""

from typing import Literal

from fastapi import Request, Response
from fastapi.responses import StreamingResponse

from nearcase.console.access import Steward
from nearcase.console.forms import act_once, read_form
from nearcase.console.pages.patients import ChosenPatient
from nearcase.console.routing import OF_MODEL, link, page, page_router
from nearcase.console.sample_views import view_of
from nearcase.domain.errors import InvalidInput
from nearcase.services.sites import export
from nearcase.services.sites.remembering import samples
from nearcase.web.replies import download_headers

router = page_router(OF_MODEL)

SAMPLES_A_PAGE = 25
_CASE_CONTROL = (
    "Your uploaded samples are chosen cases and controls, which would bias a table of your scored patients. "
    "Export one kind at a time."
)


@router.get("/samples")
async def show_the_samples(
    viewer: Steward,
    request: Request,
    patient: ChosenPatient,
    cursor: str | None = None,
    removed: bool = False,
) -> Response:
    listed = await samples.list_samples(
        viewer.context, viewer.model, cursor, SAMPLES_A_PAGE, patient_id=patient or None
    )
    views = [(one, await view_of(viewer, one)) for one in listed.items]
    return await page(
        request,
        "memory/samples.html",
        samples=views,
        chosen=patient,
        cursor=cursor,
        following=listed.next,
        removed=removed,
    )


@router.post("/samples/{sample_id}/remove")
async def remove_a_sample(
    viewer: Steward, request: Request, sample_id: str, cursor: str | None = None
) -> Response:
    removing = samples.remove_sample(viewer.context, viewer.model, sample_id)
    after = link(viewer.model, "samples", cursor=cursor, removed=True)
    return await act_once(request, await read_form(request), removing, lambda _: after)


@router.get("/export")
async def show_the_export(viewer: Steward, request: Request) -> Response:
    return await page(request, "memory/export.html", refusal=None)


@router.get("/export/file")
async def download_the_export(
    viewer: Steward,
    request: Request,
    format: export.Format = "xlsx",
    cases: export.Source | Literal["all"] = "all",
    skip_unreadable: bool = False,
) -> Response:
    try:
        chunks = await export.export(
            viewer.context,
            viewer.model,
            format,
            None if cases == "all" else cases,
            skip_unreadable=skip_unreadable,
        )
    except export.UnreadableCases as error:
        return await page(request, "memory/export.html", error.status, refusal=error.finding, may_skip=True)
    except InvalidInput as error:
        refusal = _CASE_CONTROL if any(one.field == "only" for one in error.problems) else error.message
        return await page(request, "memory/export.html", error.status, refusal=refusal)
    return StreamingResponse(chunks, headers=download_headers(f"{viewer.model}-export", format))
