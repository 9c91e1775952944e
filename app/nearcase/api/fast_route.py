"""Takes the busiest route's requests straight to it.

FastAPI's routing, dependency and exit-stack layers cost about as much as everything else that a score needs.
The route stays registered as usual too, which documents it and refuses its other methods.
"""

from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from nearcase.api import problems
from nearcase.domain.errors import NearcaseError


class FastRoute:
    def __init__(self, app: ASGIApp, path: str, post: Callable[[Request], Awaitable[Response]]) -> None:
        self._app, self._route, self._post = app, Route(path, post), post

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        match = scope.get("method") == "POST" and self._route.path_regex.match(scope["path"])
        if not match:
            return await self._app(scope, receive, send)
        scope["route"], scope["path_params"] = self._route, match.groupdict()
        request = Request(scope, receive)
        try:
            response = await self._post(request)
        except NearcaseError as refusal:
            response = await problems.handle(request, refusal)
        except Exception as failure:
            await (await problems.handle(request, failure))(scope, receive, send)
            raise
        return await response(scope, receive, send)
