"""A steward's uploads: the template, a preview, storing it, and rolling back."""

from http import HTTPStatus
from typing import Literal

from fastapi import Request, Response

from nearcase.console.forms.posted import Fields, act_once, read_form, read_form_with_file
from nearcase.console.forms.upload_form import UploadForm, confirmation_limit
from nearcase.console.links import OF_MODEL, link
from nearcase.console.routing import page, page_router
from nearcase.console.viewer import Steward, Viewer
from nearcase.domain.errors import InvalidInput, NearcaseError, SuspectUpload, TooLarge
from nearcase.services.sites import memory, uploads
from nearcase.web.replies import template_download

router = page_router(OF_MODEL)


@router.get("/onboard")
async def show_the_memory(viewer: Steward, request: Request, now: int | None = None) -> Response:
    """The upload form and the memory's versions. `now` is one that was just put in use."""
    return await _memory_page(viewer, request, now=now)


@router.get("/onboard/template")
async def download_the_template(viewer: Steward, format: Literal["csv", "xlsx"] = "xlsx") -> Response:
    return template_download(viewer.view.bundle, format, with_outcome=True)


@router.post("/onboard")
async def preview_an_upload(viewer: Steward, request: Request) -> Response:
    try:
        fields, file = await read_form_with_file(request)
    except TooLarge as error:
        return await _memory_page(viewer, request, error)
    return await _preview(viewer, request, UploadForm(file.data, fields))


@router.post("/onboard/store")
async def store_an_upload(viewer: Steward, request: Request) -> Response:
    context = viewer.context
    fields = await read_form(request, confirmation_limit(context.limits))
    form = await context.run_short(lambda: UploadForm.carried_in(fields))
    storing = uploads.add_samples(context, viewer.model, form.samples, form.options(dry_run=False))
    try:
        return await act_once(request, fields, storing, lambda upload: _after(viewer, upload.memory_version))
    except SuspectUpload:
        return await _preview(viewer, request, form, unticked=True)
    except InvalidInput as error:
        return await _memory_page(viewer, request, error, fields)


@router.post("/onboard/rollback/{to}")
async def roll_the_memory_back(viewer: Steward, request: Request, to: int) -> Response:
    rolling_back = memory.roll_back(viewer.context, viewer.model, to)
    return await act_once(request, await read_form(request), rolling_back, lambda _: _after(viewer, to))


async def _memory_page(
    viewer: Viewer,
    request: Request,
    error: NearcaseError | None = None,
    fields: Fields | None = None,
    now: int | None = None,
) -> Response:
    versions = await memory.history(viewer.context, viewer.model)
    status = error.status if error else HTTPStatus.OK
    return await page(request, "onboard.html", status, memory=versions, error=error, fields=fields, now=now)


async def _preview(viewer: Viewer, request: Request, form: UploadForm, unticked: bool = False) -> Response:
    try:
        upload = await uploads.add_samples(
            viewer.context, viewer.model, form.samples, form.options(dry_run=True)
        )
    except (InvalidInput, TooLarge) as error:
        return await _memory_page(viewer, request, error, form.fields)
    status = SuspectUpload.status if unticked else HTTPStatus.OK
    return await page(request, "preview.html", status, upload=upload, form=form, unticked=unticked)


def _after(viewer: Viewer, version: int) -> str:
    return link(viewer.model, "onboard", now=version)
