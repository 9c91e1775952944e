"""What keeps other sites out: the session's cookie, the checks on a post, and the headers of a page."""

import hmac

from fastapi import Request, Response

from nearcase.console.links import HOME
from nearcase.domain.errors import Forbidden
from nearcase.web.admission import settings_of

COOKIE = "nearcase_session"
SAFE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # Addresses hold identifiers. With no referrer at all, browsers would also blank the Origin of our posts.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}


def secret_of(request: Request) -> str:
    return request.cookies.get(COOKIE, "")


def set_cookie(request: Request, response: Response, secret: str) -> None:
    """Sets the session's cookie, or removes it if the secret is empty."""
    settings = settings_of(request)
    response.set_cookie(
        COOKIE,
        secret,
        max_age=60 * settings.session_minutes if secret else 0,
        path=HOME,
        secure=settings.behind_tls_proxy or request.scope["scheme"] == "https",
        httponly=True,
        # Strict would sign a clinician out on every link from the health record. No GET changes anything.
        samesite="lax",
    )


def check_origin(request: Request) -> None:
    """Refuses a post that the browser says is from another site. Sign-in has only this, and no token."""
    relation, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if relation is not None:
        is_ours = relation in ("same-origin", "none")
    else:
        is_ours = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not is_ours:
        raise Forbidden("This form was sent from another site, so nothing was done.")


def form_token(request: Request) -> str:
    """The token that this session's forms carry, which no other page can know."""
    return hmac.new(secret_of(request).encode(), b"form", "sha256").hexdigest()


def check_token(request: Request, token: str) -> None:
    if not hmac.compare_digest(token.encode(), form_token(request).encode()):
        raise Forbidden("This form is not from your present session, so nothing was done. Open it again.")
