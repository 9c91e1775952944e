"""What holds for every route of the console: posts come from our own pages, and every answer is a page."""

import logging
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from nearcase.console.guards import SAFE_HEADERS, check_origin, secret_of, set_cookie
from nearcase.console.links import HOME
from nearcase.console.rendering import page
from nearcase.domain.errors import InvalidInput, NearcaseError, Unauthenticated
from nearcase.web.admission import refusal_for
from nearcase.web.logs import request_id
from nearcase.web.replies import headers_for

log = logging.getLogger(__name__)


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
    """Shown in place of the page that was asked for, which follows once the user has signed in."""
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
