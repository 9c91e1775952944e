"""Request bodies, read up to a limit."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from nearcase.domain.errors import InvalidInput, TooLarge

# Room for a multipart body's boundaries and part headers, beyond the limit on the file in it.
_ENVELOPE_BYTES = 4096


@dataclass(frozen=True)
class SentFile:
    data: bytes
    media_type: str
    charset: str | None


async def read_body(request: Request, limit: int, envelope: int = 0) -> bytes:
    if int(request.headers.get("content-length") or 0) > limit + envelope:
        raise _too_large(limit)
    chunks, size, more = [], 0, True
    while more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size, more = size + len(chunks[-1]), message.get("more_body", False)
        if size > limit + envelope:
            raise _too_large(limit)
    return b"".join(chunks)


async def read_file(request: Request, limit: int) -> SentFile:
    """The body itself, or the multipart field "file"."""
    content_type = request.headers.get("content-type", "")
    if not content_type.lower().startswith("multipart/form-data"):
        return _sent(await read_body(request, limit), content_type)
    return await file_in(await read_multipart(request, limit))


async def read_multipart(request: Request, limit: int) -> FormData:
    body = await read_body(request, limit, _ENVELOPE_BYTES)

    async def whole() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(request.headers, whole(), max_files=1, max_fields=20)
    # Patients' rows stay in memory, where the parser would spool them to a temporary file.
    parser.spool_max_size = len(body) + 1
    try:
        return await parser.parse()
    except (KeyError, MultiPartException, FormParserError):
        raise InvalidInput('The multipart body cannot be read. Send one file, in the field "file".') from None


async def file_in(form: FormData) -> SentFile:
    file = form.get("file")
    if not isinstance(file, UploadFile):
        raise InvalidInput('The multipart body has no file in the field "file". With curl: -F file=@rows.csv')
    return _sent(await file.read(), file.content_type or "")


def _sent(data: bytes, content_type: str) -> SentFile:
    media_type, options = parse_options_header(content_type)
    charset = options.get(b"charset")
    return SentFile(
        data, media_type.decode("latin-1").lower(), charset.decode("latin-1") if charset else None
    )


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"The body is over this route's limit of {limit:,} bytes.")
