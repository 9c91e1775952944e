"""Gives every request an id, a log line and a count, and every response its safe headers."""

import logging
import os
import random
import time
from dataclasses import dataclass, field
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from nearcase.web.logs import RequestLog, request_id

# Where this is set, workers keep their counts in files there, and any of them can add all up.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_SAFE_HEADERS = ((b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff"))
_CLIENT_LEFT = 499

log = logging.getLogger(__name__)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        requests = Counter(
            "nearcase_requests", "Requests answered.", ("method", "route", "status"), registry=self._registry
        )
        seconds = Histogram(
            "nearcase_request_seconds",
            "Time to answer.",
            ("method", "route"),
            buckets=(0.002, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10),
            registry=self._registry,
        )
        self._requests, self._seconds = cache(requests.labels), cache(seconds.labels)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests(method, route, status).inc()
        self._seconds(method, route).observe(seconds)

    def as_text(self) -> bytes:
        if SHARED_FOLDER not in os.environ:
            return generate_latest(self._registry)
        combined = CollectorRegistry()
        multiprocess.MultiProcessCollector(combined)  # type: ignore[no-untyped-call]
        return generate_latest(combined)


@dataclass(frozen=True)
class Observing:
    app: ASGIApp
    metrics: Metrics
    requests: RequestLog = field(default_factory=RequestLog)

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
            # It has been answered with a 500 on its way here.
            log.exception("A request failed.")
        seconds = time.perf_counter() - started
        method, route = scope["method"], getattr(scope.get("route"), "path", "(other)").replace(":path}", "}")
        self.metrics.count(method, route, status, seconds)
        return self.requests.add(
            {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 2)}
        )
