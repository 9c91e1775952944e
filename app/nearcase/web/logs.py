"""Logs as JSON lines on standard error. They hold no patient identifier, feature value or key."""

import asyncio
import logging
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

_REQUESTS = "nearcase.requests"

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class RequestLog:
    """Writes the lines of all the requests that end in one turn of the event loop together."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._is_wanted = logging.getLogger(_REQUESTS).isEnabledFor(logging.INFO)

    def add(self, fields: dict[str, object]) -> None:
        if not self._is_wanted:
            return
        if not self._lines:
            asyncio.get_running_loop().call_soon(self._flush)
        self._lines.append(_line("info", fields))

    def _flush(self) -> None:
        _write(b"".join(self._lines))
        self._lines.clear()


def _line(level: str, fields: dict[str, object]) -> bytes:
    line = {"time": datetime.now(UTC), "level": level, "request_id": request_id.get(), **fields}
    return orjson.dumps(line, option=orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE)


def _write(lines: bytes) -> None:
    # A full disk under the log must not stop the service from saying that it is unavailable.
    with suppress(OSError):
        sys.stderr.write(lines.decode())


class _JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # An exception's text can quote its input, and so can the lines that asyncio adds to a message.
        fields: dict[str, object] = {"logger": record.name, "message": record.getMessage().partition("\n")[0]}
        if record.exc_info and record.exc_info[0]:
            kind, _, trace = record.exc_info
            fields["error"] = kind.__qualname__
            fields["trace"] = [
                f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(trace)
            ]
        _write(_line(record.levelname.lower(), fields))


def log_as_json() -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_JsonHandler()], force=True)
    for name in (_REQUESTS, "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.INFO)
    # This parser's warnings quote the bytes that it stumbled on.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    logging.captureWarnings(True)
