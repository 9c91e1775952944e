"""Files that a caller saves."""

from typing import Literal
from urllib.parse import quote

from fastapi import Response

from nearcase.bundle.bundle import Bundle
from nearcase.tabular.template import template

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


def template_download(bundle: Bundle, kind: Literal["csv", "xlsx"], *, with_outcome: bool) -> Response:
    name = quote(f"{bundle.name}-template.{kind}")
    return Response(
        template(bundle.spec, kind, with_outcome),
        media_type=XLSX if kind == "xlsx" else "text/csv",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
    )
