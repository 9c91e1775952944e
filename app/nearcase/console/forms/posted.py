"""Posted forms: read within a limit, and acted on once."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar
from urllib.parse import parse_qsl

from fastapi import Request, Response

from nearcase.console.guards import check_token
from nearcase.console.links import see
from nearcase.domain.access import digest_of
from nearcase.domain.errors import InvalidInput
from nearcase.services.runtime.context import Call
from nearcase.services.runtime.idempotency import Attempt, Reply, answer_once
from nearcase.web.admission import runtime_of
from nearcase.web.bodies import SentFile, read_body, read_multipart

T = TypeVar("T")
Fields = Mapping[str, str]


async def read_fields(request: Request, limit: int | None = None) -> Fields:
    """`limit` is for a form that carries more than a case does."""
    runtime = runtime_of(request)
    body = await read_body(request, limit or runtime.limits.case_bytes)
    # A value and a unit for each feature, and a few of the form's own.
    most = 2 * runtime.limits.table_columns + 10
    try:
        return dict(
            await runtime.run_short(lambda: parse_qsl(body.decode(), errors="strict", max_num_fields=most))
        )
    except ValueError:
        raise InvalidInput("The form cannot be read. Open its page again, and send it from there.") from None


async def read_form(request: Request, limit: int | None = None) -> Fields:
    """The fields of a form that one of this session's pages made."""
    fields = await read_fields(request, limit)
    check_token(request, fields.get("token", ""))
    return fields


async def read_form_with_file(request: Request) -> tuple[Fields, SentFile]:
    fields, file = await read_multipart(request, runtime_of(request).limits.table_bytes)
    check_token(request, fields.get("token", ""))
    return fields, file


async def act_once(
    call: Call, request: Request, fields: Fields, work: Callable[[], Awaitable[T]], then: Callable[[T], str]
) -> Response:
    """Does the work and leads to the address `then`. The same form, sent again, only leads there.

    Each page gives its forms a random field, so a form that is filled in afresh or changed counts as new.
    """
    sent = await call.runtime.run_short(
        lambda: digest_of(repr((str(request.url.path), request.url.query, fields)))
    )
    reply = await answer_once(
        call,
        Attempt.of(sent, "", b""),
        work,
        lambda result: Reply(303, "text/uri-list", then(result).encode()),
    )
    return see(reply.body.decode())
