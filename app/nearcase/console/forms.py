"""Posted forms: read within a limit, and acted on once."""

import asyncio
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import parse_qsl

from fastapi import Request, Response

from nearcase.console.access import check_token
from nearcase.console.routing import see
from nearcase.domain.access import digest_of
from nearcase.domain.errors import InvalidInput
from nearcase.services.runtime.use_case import IdempotencyKey, Operation, answer_once
from nearcase.store.queries.records import Reply
from nearcase.web.admission import settings_of
from nearcase.web.bodies import read_body

T = TypeVar("T")
Fields = Mapping[str, str]


async def read_fields(request: Request, limit: int | None = None) -> Fields:
    """A form's fields, with no check of its token. `limit` is in bytes, and defaults to that of a case."""
    limits = settings_of(request).limits
    body = await read_body(request, limit or limits.case_bytes)
    # A value and a unit for each feature, and a few of the form's own.
    most = 2 * limits.table_columns + 10
    try:
        return dict(
            await asyncio.to_thread(lambda: parse_qsl(body.decode(), errors="strict", max_num_fields=most))
        )
    except ValueError:
        raise InvalidInput("The form cannot be read. Open its page again, and send it from there.") from None


async def read_form(request: Request, limit: int | None = None) -> Fields:
    """The fields of a form that one of this session's pages made."""
    fields = await read_fields(request, limit)
    check_token(request, fields.get("token", ""))
    return fields


async def act_once(
    request: Request, fields: Fields, operation: Operation[T], then: Callable[[T], str]
) -> Response:
    """A redirect to the address that `then` makes of the result. The same form, sent again, stores nothing.

    Each page gives its forms a random field, so a form that is filled in afresh or changed counts as new.
    """

    async def redirect(result: T) -> Reply:
        return Reply(303, "text/uri-list", then(result).encode())

    sent = await asyncio.to_thread(lambda: digest_of(repr((request.url.path, request.url.query, fields))))
    reply = await answer_once(operation, IdempotencyKey.of(sent, "", b""), redirect)
    return see(reply.body.decode())
