"""What every console route shares: its addresses, the check of a post's origin, and pages as answers."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from nearcase.console import drawing, inputs
from nearcase.console.access import (
    HOME,
    SAFE_HEADERS,
    VIEWER,
    check_origin,
    form_token,
    secret_of,
    set_cookie,
)
from nearcase.domain import wording
from nearcase.domain.errors import MAX_LISTED_PROBLEMS, InvalidInput, NearcaseError, Unauthenticated
from nearcase.domain.spec.units import units_of
from nearcase.reports.measures import measures_given
from nearcase.reports.pages import templates_of
from nearcase.tasks import task_of
from nearcase.web.admission import refusal_for, settings_of
from nearcase.web.logs import request_id
from nearcase.web.replies import headers_for

OF_MODEL = HOME + "models/{model}"
log = logging.getLogger(__name__)


def link(model: str, page: str, **query: object) -> str:
    """A page's address. A patient goes in the query, where nothing takes slashes and dots for a path."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{OF_MODEL.format(model=quote(model))}/{page}" + (f"?{urlencode(given)}" if given else "")


def see(address: str) -> RedirectResponse:
    """A redirect that the browser follows with a GET, so that a reload posts nothing again."""
    return RedirectResponse(address, 303)


TEMPLATES = templates_of("nearcase.console")
TEMPLATES.globals.update(
    home=HOME,
    link=link,
    draw=drawing,
    words=wording,
    task_of=task_of,
    inputs=inputs,
    measures_given=measures_given,
    units_of=units_of,
    most_listed=MAX_LISTED_PROBLEMS,
)


async def page(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    frame = {
        "viewer": request.scope.get(VIEWER),
        "zone": settings_of(request).time_zone,
        "limits": settings_of(request).limits,
        "moment": datetime.now(UTC),
        "token": form_token(request),
        "once": secrets.token_hex(16),
    }
    # A page may draw charts, which would hold up the event loop, or the threads that scores wait for.
    text = await asyncio.to_thread(lambda: TEMPLATES.get_template(template).render(frame | values))
    return HTMLResponse(text, status)


def page_router(prefix: str = "") -> APIRouter:
    return APIRouter(prefix=prefix, route_class=_PageRoute, include_in_schema=False)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                if request.method != "GET":
                    check_origin(request)
                response = await handle(request)
            except ClientDisconnect:
                raise
            except Exception as error:
                response = await _refusal(request, await refusal_for(request, _explained(error)))
            response.headers.update(SAFE_HEADERS)
            return response

        return guarded


def _explained(error: Exception) -> NearcaseError:
    if isinstance(error, NearcaseError):
        return error
    if isinstance(error, RequestValidationError):
        return InvalidInput("This address is incomplete or mistyped.")
    log.exception("A request failed.")
    return NearcaseError(f"The server failed. Its log has the cause, under the id {request_id.get()}.")


async def _refusal(request: Request, error: NearcaseError) -> Response:
    if isinstance(error, Unauthenticated):
        response = await _sign_in_page(request, error)
    else:
        response = await page(request, "refusal.html", error.status, error=error)
    response.headers.update(headers_for(error))
    return response


async def _sign_in_page(request: Request, reason: Unauthenticated) -> Response:
    """The sign-in page, which leads on to the page that was asked for."""
    asked = request.scope["raw_path"].decode("latin-1") + (
        f"?{request.url.query}" if request.url.query else ""
    )
    response = await page(
        request,
        "sign_in.html",
        HTTPStatus.OK if asked == HOME else reason.status,
        viewer=None,
        notice=reason.message,
        error=None,
        then=asked if request.method == "GET" else HOME,
    )
    if secret_of(request):
        set_cookie(request, response, "")
    return response
