"""Posted forms: read within a limit, and acted on once."""

from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import parse_qsl

from fastapi import Request, Response
from fastapi.responses import RedirectResponse
from starlette.types import Message

from nearcase.console.access import check_token
from nearcase.domain.access import digest_of
from nearcase.domain.errors import Forbidden, InvalidInput
from nearcase.services.runtime.use_case import IdempotencyKey, Operation, answer_once
from nearcase.store.queries.scoring.records import Reply
from nearcase.web.admission import run_for_page, settings_of
from nearcase.web.bodies import SentFile, read_body, read_multipart

T = TypeVar("T")
Fields = Mapping[str, str]

# Where a request's scope keeps its fields, since a body can be read only once.
SENT = "nearcase.fields"
# Marks a form that came with a file, which no page can put back into its control.
WITH_FILE = "with_file"
# Marks a form that may have been stored, though its answer was an error.
IN_DOUBT = "in_doubt"


class StaleForm(Forbidden):
    """A form without the present session's token."""


def noting_reads(request: Request) -> Request:
    """The same request, whose scope has `SENT` from when any reader begins on its body."""

    async def receive() -> Message:
        request.scope.setdefault(SENT, {})
        return await request.receive()

    return Request(request.scope, receive)


async def read_fields(request: Request, limit: int | None = None) -> Fields:
    """A form's fields, with no check of its token. `limit` is in bytes, and defaults to that of a case."""
    body = await read_body(request, limit or settings_of(request).limits.case_bytes)
    fields = await run_for_page(request, lambda: parse_fields(request, body))
    request.scope[SENT] = fields
    return fields


def parse_fields(request: Request, encoded: bytes) -> Fields:
    # A value and a unit for each feature, and a few of the form's own.
    most = 2 * settings_of(request).limits.table_columns + 20
    try:
        return dict(parse_qsl(encoded.decode(), errors="strict", max_num_fields=most))
    except ValueError:
        raise InvalidInput("The form cannot be read. Open its page again, and send it from there.") from None


async def read_form(request: Request, limit: int | None = None) -> Fields:
    """The fields of a form that one of this session's pages made."""
    fields = await read_fields(request, limit)
    _check_fresh(request, fields)
    return fields


async def read_file_fields(request: Request, limit: int) -> tuple[Fields, SentFile]:
    """A form's fields and its one file of up to `limit` bytes, with no check of its token."""
    fields, file = await read_multipart(request, limit)
    request.scope[SENT] = fields | {WITH_FILE: "yes"}
    return fields, file


async def read_file_form(request: Request, limit: int) -> tuple[Fields, SentFile]:
    """The fields and the file of a form that one of this session's pages made."""
    if request.headers.get("content-type") == "application/x-www-form-urlencoded":
        # A form that was held through a sign-in comes back without its file, and without a token.
        await read_form(request)
        raise InvalidInput("No file came with the form. Choose one.")
    fields, file = await read_file_fields(request, limit)
    _check_fresh(request, fields)
    return fields, file


def _check_fresh(request: Request, fields: Fields) -> None:
    try:
        check_token(request, fields.get("token", ""))
    except Forbidden as error:
        raise StaleForm(error.message) from None


async def act_once(
    request: Request, fields: Fields, operation: Operation[T], then: Callable[[T], str]
) -> Response:
    """A redirect to the address that `then` makes of the result. The same form, sent again, stores nothing.

    Each page gives its forms a random field, so a form that is filled in afresh or changed counts as new.
    """

    async def redirect(result: T) -> Reply:
        return Reply(303, "text/uri-list", then(result).encode())

    lasting = sorted(field for field in fields.items() if field[0] not in ("token", IN_DOUBT))
    sent = await run_for_page(
        request, lambda: digest_of(repr((request.url.path, request.url.query, lasting)))
    )
    reply = await answer_once(operation, IdempotencyKey.of(sent, "", b""), redirect)
    return RedirectResponse(reply.body.decode(), reply.status)
