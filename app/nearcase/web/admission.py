"""Who may come in, and how many at once. Both are settled before a body is read."""

from fastapi import Request

from nearcase.domain.errors import Busy, NearcaseError, Unauthenticated, Unavailable
from nearcase.services.call import Call
from nearcase.services.lanes import Place
from nearcase.services.runtime import Runtime

_CALL = "nearcase.call"


def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.scope["state"]["runtime"]
    return runtime


def bearer_of(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise Unauthenticated('Send your key in the header "Authorization: Bearer KEY".')
    return token.strip()


def enter(request: Request, call: Call) -> Call:
    request.scope[_CALL] = call
    return call


async def refusal_for(request: Request, error: NearcaseError) -> NearcaseError:
    """A refused request makes no commit, so nothing has checked yet that its key was not just revoked."""
    if _CALL in request.scope and not isinstance(error, Busy | Unavailable | Unauthenticated):
        try:
            await request.scope[_CALL].refresh()
        except (Unauthenticated, Unavailable) as graver:
            return graver
    return error


def place_for(call: Call, request: Request) -> Place:
    """For a route that takes a table or a bundle, whose large bodies wait in a shorter lane."""
    length = request.headers.get("content-length")
    # A body that states no length may be of any.
    is_large = (
        int(length) > call.runtime.limits.case_bytes if length else "transfer-encoding" in request.headers
    )
    return Place(call.runtime.tables if is_large else call.runtime.requests, call.caller.site)
