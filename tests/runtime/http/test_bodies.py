import asyncio
import tempfile

import httpx
import pytest
from fastapi import Request

from nearcase.domain.errors import InvalidInput
from nearcase.runtime.http.bodies import SentFile, read_multipart

TABLE = ("rows.csv", b"age\r\n61\r\n", "text/csv; charset=gbk")


def read(cut=0, **form):
    sent = httpx.Request("POST", "http://127.0.0.1/", **form)
    body = sent.read()

    async def receive():
        return {"type": "http.request", "body": body[: len(body) - cut]}

    scope = {"type": "http", "headers": [(b"content-type", sent.headers["content-type"].encode())]}
    return asyncio.run(read_multipart(Request(scope, receive), 5_000_000))


def test_a_form_gives_its_fields_and_its_file():
    assert read(data={"ward": "内科", "blank": ""}, files={"file": TABLE}) == (
        {"ward": "内科", "blank": ""},
        SentFile(b"age\r\n61\r\n", "text/csv", "gbk"),
    )


def test_a_large_file_never_reaches_the_disk(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    rows = b"61\n" * 1_000_000
    assert read(files={"file": ("rows.csv", rows)})[1].data == rows


@pytest.mark.parametrize(
    "form",
    [
        {"files": [("file", TABLE), ("file", TABLE)]},
        {"files": [("file", TABLE), ("more", TABLE)]},
        {"files": [("file", TABLE), *[("more", TABLE)] * 50]},
        {"files": {"file": TABLE}, "data": {f"field{number}": "1" for number in range(50)}},
        {"files": {"file": TABLE}, "cut": 42},
        {"data": {"file": "age"}},
    ],
    ids=["two files", "a second field", "many files", "many fields", "cut short", "no file"],
)
def test_anything_but_one_whole_file_is_refused(form):
    with pytest.raises(InvalidInput, match="one file"):
        read(**form)
