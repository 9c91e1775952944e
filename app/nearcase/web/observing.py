"""Gives every request an id, a log line and a count, and every response its safe headers."""

import logging
import random
import time
from dataclasses import dataclass

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearcase.web.logs import request_id, write_line
from nearcase.web.metrics import Metrics

_SAFE_HEADERS = ((b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff"))
_CLIENT_LEFT = 499

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Observing:
    app: ASGIApp
    metrics: Metrics
    # The answer to a request that raised something unforeseen.
    on_failure: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        # The id is always our own, because a caller's could hold a patient's.
        identifier, started, status = f"{random.getrandbits(64):016x}", time.perf_counter(), 0
        request_id.set(identifier)

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", identifier.encode()),
                    *_SAFE_HEADERS,
                ]
            await send(message)

        try:
            await self.app(scope, receive, send_marked)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except Exception:
            log.exception("A request failed.")
            if not status:
                await self.on_failure(scope, receive, send_marked)
        seconds = time.perf_counter() - started
        method, route = scope["method"], getattr(scope.get("route"), "path_format", "(other)")
        self.metrics.count(method, route, status, seconds)
        return write_line(
            "info", {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 2)}
        )
