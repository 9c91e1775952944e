"""Rendering a page."""

import asyncio
import secrets
from datetime import UTC, datetime

from fastapi import Request
from fastapi.responses import HTMLResponse

from nearcase.console import drawing, inputs
from nearcase.console.guards import form_token
from nearcase.console.links import HOME, link
from nearcase.console.viewer import viewer_of
from nearcase.domain import wording
from nearcase.domain.errors import MAX_LISTED_PROBLEMS
from nearcase.domain.spec.units import units_of
from nearcase.reports.templating import templates_of
from nearcase.tasks import task_of
from nearcase.web.admission import settings_of

TEMPLATES = templates_of("nearcase.console")
TEMPLATES.globals.update(
    home=HOME,
    link=link,
    draw=drawing,
    words=wording,
    task_of=task_of,
    inputs=inputs,
    units_of=units_of,
    most_listed=MAX_LISTED_PROBLEMS,
)


async def page(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    frame = {
        "viewer": viewer_of(request),
        "zone": settings_of(request).time_zone,
        "limits": settings_of(request).limits,
        "moment": datetime.now(UTC),
        "token": form_token(request),
        "once": secrets.token_hex(16),
    }
    # A page may draw charts, which would hold up the event loop, or the threads that scores wait for.
    text = await asyncio.to_thread(lambda: TEMPLATES.get_template(template).render(frame | values))
    return HTMLResponse(text, status)
