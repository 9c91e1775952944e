"""The way in and out: the front page, signing in and out, and the files that every page links."""

from fastapi import Request, Response

from nearcase.console.access import HOME, Scorer, secret_of, set_cookie
from nearcase.console.forms import read_fields, read_form
from nearcase.console.routing import TEMPLATES, link, page, page_router, see
from nearcase.domain.errors import Forbidden, NotFound, Unauthenticated
from nearcase.services.auth import authentication
from nearcase.services.auth.authentication import ApiKey, Session
from nearcase.web.admission import runtime_of

router = page_router()

_FILES = {
    "report.css": "text/css",
    "console.css": "text/css",
    "console.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}
_NO_SUCH_PAGE = "There is no page at this address."


@router.get("/")
@router.get(HOME.rstrip("/"))
async def lead_to_the_console() -> Response:
    return see(HOME)


@router.get(HOME)
async def open_the_console(viewer: Scorer, request: Request) -> Response:
    return see(link(viewer.model, "worklist")) if viewer.model else await page(request, "no_model.html")


@router.post(HOME)
async def sign_in(request: Request) -> Response:
    fields = await read_fields(request)
    then = fields.get("then", "")
    try:
        session = await authentication.sign_in(runtime_of(request), ApiKey(fields.get("key", "").strip()))
    except (Unauthenticated, Forbidden) as error:
        return await page(request, "sign_in.html", error.status, notice="", error=error.message, then=then)
    response = see(then if then.startswith(HOME) else HOME)
    set_cookie(request, response, session.secret)
    return response


@router.post(HOME + "sign-out")
async def sign_out(request: Request) -> Response:
    response = see(HOME)
    if secret := secret_of(request):
        await read_form(request)
        await authentication.sign_out(runtime_of(request), Session(secret))
        set_cookie(request, response, "")
    return response


@router.get(HOME + "static/{name}")
async def send_a_file(name: str) -> Response:
    if name not in _FILES:
        raise NotFound(_NO_SUCH_PAGE)
    return Response(TEMPLATES.get_template(name).render(), media_type=_FILES[name])


@router.api_route(HOME + "{anything:path}", methods=["GET", "POST"])
async def refuse_any_other_address(viewer: Scorer) -> Response:
    raise NotFound(_NO_SUCH_PAGE)
