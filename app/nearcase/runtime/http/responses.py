"""Responses: JSON, and files to save."""

from typing import Literal, NamedTuple
from urllib.parse import quote

import orjson
from fastapi import Response

from nearcase.bundle.bundle import Bundle
from nearcase.domain.errors import Busy, NearcaseError, Unauthenticated, Unavailable
from nearcase.tabular.template import template

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


class Reply(NamedTuple):
    """A response, in the form that is stored for a retry."""

    status: int
    media_type: str
    # Text, in UTF-8.
    body: bytes


def json_reply(content: object, status: int = 200, media_type: str = "application/json") -> Reply:
    return Reply(
        status, media_type, orjson.dumps(content, option=orjson.OPT_UTC_Z | orjson.OPT_SERIALIZE_NUMPY)
    )


def response_of(reply: Reply) -> Response:
    return Response(reply.body, reply.status, media_type=reply.media_type)


def json_response(content: object) -> Response:
    return response_of(json_reply(content))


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
