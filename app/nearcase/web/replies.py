"""Responses: JSON, files to save, and the same answer to a request that is sent again."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar
from urllib.parse import quote

import orjson
from fastapi import Request, Response

from nearcase.bundle.bundle import Bundle
from nearcase.domain.errors import Busy, NearcaseError, Unauthenticated, Unavailable
from nearcase.services.runtime.use_case import IdempotencyKey, Operation, answer_once
from nearcase.store.queries.scoring.records import Reply
from nearcase.tabular.template import template

T = TypeVar("T")
IDEMPOTENCY_HEADER = "Idempotency-Key"
IDEMPOTENCY_KEY = {
    "name": IDEMPOTENCY_HEADER,
    "in": "header",
    "description": "Makes a retry safe: a repeat gets the first answer, and stores nothing more.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def json_reply(content: object, status: int = 200, media_type: str = "application/json") -> Reply:
    return Reply(
        status, media_type, orjson.dumps(content, option=orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY)
    )


def response_of(reply: Reply) -> Response:
    return Response(reply.body, reply.status, media_type=reply.media_type)


def json_response(content: object) -> Response:
    return response_of(json_reply(content))


async def answer(
    request: Request, body: bytes, operation: Operation[T], render: Callable[[T], Reply]
) -> Response:
    """The response to a POST that stores: its rendered result or, for a repeated key, the first response."""
    context = operation.context

    async def reply_to(result: T) -> Reply:
        # A large request has a large answer, which would hold up the event loop.
        is_large = len(body) > context.limits.case_bytes
        return await context.run_short(partial(render, result)) if is_large else render(result)

    key = request.headers.get(IDEMPOTENCY_HEADER)
    if key is None:
        return response_of(await reply_to(await operation))
    target = repr((request.scope["path"], sorted(request.query_params.multi_items())))
    return response_of(await answer_once(operation, IdempotencyKey.of(key, target, body), reply_to))


def headers_for(error: NearcaseError) -> dict[str, str]:
    if isinstance(error, Unauthenticated):
        return {"WWW-Authenticate": "Bearer"}
    return {"Retry-After": "2"} if isinstance(error, Busy | Unavailable) else {}


def template_download(bundle: Bundle, kind: Literal["csv", "xlsx"], *, with_outcome: bool) -> Response:
    headers = download_headers(f"{bundle.name}-template", kind)
    return Response(template(bundle.spec, kind, with_outcome), headers=headers)


def download_headers(stem: str, kind: Literal["csv", "xlsx"]) -> dict[str, str]:
    return {
        "Content-Type": XLSX if kind == "xlsx" else "text/csv; charset=utf-8",
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(stem)}.{kind}",
    }
