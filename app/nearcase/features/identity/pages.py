"""What a site holds under an identifier, and merging, unmerging and erasing it."""

from functools import partial
from typing import Literal

from fastapi import Request, Response

from nearcase.domain.access import digest_of
from nearcase.domain.errors import Conflict, InvalidInput, NotFound, Problem
from nearcase.features.access.viewer import ChosenPatient, SignedInSteward
from nearcase.features.idempotency.http import act_once
from nearcase.features.identity import erasure, merging
from nearcase.features.identity.holdings import Holdings, holdings_of
from nearcase.features.identity.merging import Unmerge
from nearcase.runtime.console.forms import read_form
from nearcase.runtime.console.frame import OF_MODEL, link, page, page_router, see

router = page_router(OF_MODEL)


@router.get("/identifiers")
async def show_what_is_held(
    viewer: SignedInSteward,
    request: Request,
    patient: ChosenPatient,
    done: Literal["merged", "unmerged", "untraced", "erased", "erasing"] | None = None,
) -> Response:
    held = await holdings_of(viewer.context, patient) if patient else None
    return await page(
        request, "identity/identifiers.html", chosen=patient, held=held, done=done, seal=held and _seal(held)
    )


@router.get("/identifiers/merge")
async def ask_about_a_merge(
    viewer: SignedInSteward, request: Request, patient: str, into: str = "", typed: str = ""
) -> Response:
    """Both patients side by side. `typed` is the identifier to keep, from a box."""
    into = into or typed.strip()
    leaving = await holdings_of(viewer.context, patient)
    if leaving is None or not into:
        return see(link(viewer.model, "identifiers", patient=patient))
    kept = await holdings_of(viewer.context, into)
    return await page(
        request, "identity/merge.html", leaving=leaving, staying=kept, into=kept.patient_id if kept else into
    )


@router.post("/identifiers/merge")
async def merge_two_identifiers(
    viewer: SignedInSteward, request: Request, patient: str, into: str
) -> Response:
    return await act_once(
        request,
        await read_form(request, partial(ask_about_a_merge, viewer, request, patient, into)),
        merging.merge(viewer.context, patient, into),
        lambda merge: link(viewer.model, "identifiers", patient=merge.into, done="merged"),
    )


@router.post("/identifiers/unmerge")
async def unmerge_an_identifier(viewer: SignedInSteward, request: Request, patient: str) -> Response:
    def then(unmerge: Unmerge) -> str:
        return link(
            viewer.model, "identifiers", patient=patient, done="untraced" if unmerge.warnings else "unmerged"
        )

    fields = await read_form(request, partial(show_what_is_held, viewer, request, patient))
    return await act_once(request, fields, merging.unmerge(viewer.context, patient), then)


@router.post("/identifiers/erase")
async def erase_a_patient(viewer: SignedInSteward, request: Request, patient: str) -> Response:
    """A second click finds nobody, and ends alike. A kept reply would outlive the patient."""
    fields = await read_form(request, partial(show_what_is_held, viewer, request, patient))
    if "sure" not in fields:
        raise InvalidInput.of(Problem("tick the box to erase the patient.", "sure"))
    held = await holdings_of(viewer.context, patient)
    if held and _seal(held) != fields.get("seal"):
        raise Conflict("This patient's records have changed since you opened the page. Check them again.")
    try:
        done = "erased" if await erasure.erase(viewer.context, patient) else "erasing"
    except NotFound:
        done = "erased"
    except Conflict:
        done = "erasing"
    return see(link(viewer.model, "identifiers", done=done))


def _seal(held: Holdings) -> str:
    """A mark of what a confirmation says will go, so that nothing else does."""
    return digest_of(repr(held))
