"""Who is looking at a page, and what keeps other sites out: the cookie, checks on posts, and headers."""

import hmac
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request, Response

from nearcase.domain.access import Caller, Role
from nearcase.domain.errors import Forbidden, Unauthenticated, Unavailable
from nearcase.services.auth.authentication import Session
from nearcase.services.models import listing
from nearcase.services.models.listing import ModelView
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import active_version
from nearcase.web.admission import admit, runtime_of, settings_of, slot_for

HOME = "/console/"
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
# Where a request's scope holds its Viewer, once somebody is signed in.
VIEWER = "nearcase.viewer"
# A spec's description says this of a model that is only for trying nearcase out.
_DEMONSTRATION = "not for patient care"


def secret_of(request: Request) -> str:
    return request.cookies.get(COOKIE, "")


def set_cookie(request: Request, response: Response, secret: str) -> None:
    """Sets the session's cookie, or removes it if the secret is empty."""
    keep_in_browser(request, response, COOKIE, secret, 60 * settings_of(request).session_minutes)


def keep_in_browser(
    request: Request, response: Response, name: str, value: str, seconds: int, path: str = HOME
) -> None:
    """Sets a cookie that no script can read, or removes it if the value is empty."""
    response.set_cookie(
        name,
        value,
        max_age=seconds if value else 0,
        path=path,
        secure=settings_of(request).behind_tls_proxy or request.scope["scheme"] == "https",
        httponly=True,
        # Strict would be lost on every link from the health record, and on the way back from a provider.
        samesite="lax",
    )


def providers_of(request: Request) -> dict[str, str]:
    """By name, the address at which signing in with each provider begins."""
    # The provider leads back to the public address, so the attempt's cookie must be set there.
    base = settings_of(request).public_url or ""
    return {name: f"{base}{HOME}sign-in/{name}" for name in runtime_of(request).snapshot.providers}


def check_origin(request: Request) -> None:
    """Refuses a post that the browser says is from another site. Signing in and out have only this."""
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


@dataclass(frozen=True)
class Viewer:
    context: Context
    models: Sequence[ModelView]
    # The name of the model in the address, or else of the one that the console opens on. Empty if none.
    model: str

    @property
    def view(self) -> ModelView:
        return next(view for view in self.models if view.bundle.name == self.model)

    @property
    def caller(self) -> Caller:
        return self.context.caller

    @property
    def is_steward(self) -> bool:
        return self.caller.role.covers(Role.STEWARD)

    @property
    def sees_demonstration(self) -> bool:
        return bool(self.model) and _DEMONSTRATION in self.view.bundle.spec.description.lower()


async def _identify(request: Request) -> Viewer:
    if not secret_of(request):
        # The sign-in page lists the providers, and no commit has told this server of a new one.
        with suppress(Unavailable):
            await runtime_of(request).refresh()
        raise Unauthenticated("")
    context = await admit(request, Session(secret_of(request)))
    views = await listing.list_models(context)
    names = [view.bundle.name for view in views]
    asked = request.path_params.get("model")
    opening = next(
        (name for name in (asked, settings_of(request).console_model, *names) if name in names), ""
    )
    viewer = request.scope[VIEWER] = Viewer(context, views, opening)
    if asked is not None:
        active_version(context.snapshot, asked)
    return viewer


def _admitted(role: Role) -> Callable[[Request], AsyncIterator[Viewer]]:
    async def admitted(request: Request) -> AsyncIterator[Viewer]:
        viewer = await _identify(request)
        viewer.context.require(role)
        with slot_for(viewer.context, request):
            yield viewer

    return admitted


Scorer = Annotated[Viewer, Depends(_admitted(Role.SCORER))]
Steward = Annotated[Viewer, Depends(_admitted(Role.STEWARD))]
