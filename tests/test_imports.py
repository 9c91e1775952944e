"""Each way in loads only what it needs, which is what keeps it quick."""

import subprocess
import sys

import pytest

WEB = {"fastapi", "starlette", "uvicorn", "sqlalchemy", "jinja2"}


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("nearcase.estimators.grnn", WEB),
        ("nearcase.cli.main", WEB | {"numpy", "sklearn", "pydantic"}),
        ("nearcase", {"numpy", "pandas"}),
        ("nearcase.frames", WEB | {"sklearn"}),
        ("nearcase.server", {"sklearn", "matplotlib", "pandas"}),
    ],
)
def test_an_import_leaves_out_what_it_does_not_use(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert unwanted.isdisjoint(loaded.split())
