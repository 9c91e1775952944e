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
    """Writes one line for each request, all those of one turn of the event loop together.

    The single-score benchmark needs this in place of `logging`, which takes six times as long for a line.
    """

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._is_wanted = logging.getLogger(_REQUESTS).isEnabledFor(logging.INFO)

    def add(self, fields: dict[str, object]) -> None:
        if not self._is_wanted:
            return
        if not self._lines:
            asyncio.get_running_loop().call_soon(self._flush)
        self._lines.append(_line("info", fields))

    def _flush(self) -> None:
        # A full disk under the log must not stop the service from saying that it is unavailable.
        with suppress(OSError):
            sys.stderr.write("\n".join(self._lines) + "\n")
        self._lines.clear()


def _line(level: str, fields: dict[str, object]) -> str:
    line = {"time": datetime.now(UTC), "level": level, "request_id": request_id.get(), **fields}
    return orjson.dumps(line, option=orjson.OPT_UTC_Z).decode()


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # An exception's text can quote its input, and so can the lines that asyncio adds to a message.
        fields: dict[str, object] = {"logger": record.name, "message": record.getMessage().partition("\n")[0]}
        if record.exc_info and record.exc_info[0]:
            kind, _, trace = record.exc_info
            fields["error"] = kind.__qualname__
            fields["trace"] = [
                f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(trace)
            ]
        return _line(record.levelname.lower(), fields)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    # The report of a failed write would quote the record's arguments.
    logging.raiseExceptions = False
    for name in (_REQUESTS, "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.INFO)
    # This parser's warnings quote the bytes that it stumbled on.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    logging.captureWarnings(True)
