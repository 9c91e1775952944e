"""Lets the pages of named origins call the CDS services, and nothing else."""

from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send


class CdsCors:
    def __init__(self, app: ASGIApp, origins: Sequence[str]) -> None:
        self._app = app
        # A browser sends its origin without the slash that people copy from the address bar.
        allowed = [origin.rstrip("/") for origin in origins]
        self._shared = CORSMiddleware(app, allowed, ("GET", "POST"), ("Authorization",))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_shared = scope.get("path", "").startswith("/cds-services")
        await (self._shared if is_shared else self._app)(scope, receive, send)
