"""Answers, and giving the same one to a request that is sent again."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import orjson
from fastapi import Request, Response

from nearcase.domain.errors import Busy, NearcaseError, Unauthenticated, Unavailable
from nearcase.services.runtime.context import Call
from nearcase.services.runtime.idempotency import Attempt, Reply, answer_once

T = TypeVar("T")
IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Makes a retry safe: a repeat gets the first answer, and stores nothing more.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}


def json_reply(content: object, status: int = 200, media_type: str = "application/json") -> Reply:
    return Reply(
        status, media_type, orjson.dumps(content, option=orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY)
    )


def response_of(reply: Reply) -> Response:
    return Response(reply.body, reply.status, media_type=reply.media_type)


def json_response(content: object) -> Response:
    return response_of(json_reply(content))


async def answer(
    call: Call, request: Request, body: bytes, work: Callable[[], Awaitable[T]], render: Callable[[T], Reply]
) -> Response:
    """For every POST that stores. Without an Idempotency-Key it only does the work and renders the result."""
    key = request.headers.get("idempotency-key")
    if key is None:
        result = await work()
        # A large request has a large answer, which would hold up the event loop.
        is_large = len(body) > call.runtime.limits.case_bytes
        return response_of(
            await call.runtime.run_short(lambda: render(result)) if is_large else render(result)
        )
    target = repr((request.scope["path"], sorted(request.query_params.multi_items())))
    return response_of(await answer_once(call, Attempt.of(key, target, body), work, render))


def headers_for(error: NearcaseError) -> dict[str, str]:
    if isinstance(error, Unauthenticated):
        return {"WWW-Authenticate": "Bearer"}
    return {"Retry-After": "2"} if isinstance(error, Busy | Unavailable) else {}
