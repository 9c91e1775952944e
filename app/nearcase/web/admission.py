"""Who may come in, and how many at once. Both are settled before a body is read."""

from collections.abc import Collection

from fastapi import Request

from nearcase.domain.access import Role
from nearcase.domain.errors import Busy, InvalidInput, NearcaseError, Problem, Unauthenticated, Unavailable
from nearcase.domain.matching import listed, shown
from nearcase.services.runtime.concurrency import Place
from nearcase.services.runtime.context import Call
from nearcase.services.runtime.process import Runtime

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


async def call_of(request: Request, role: Role | None, parameters: Collection[str]) -> Call:
    call = enter(request, await Call.with_key(runtime_of(request), bearer_of(request)))
    if role is not None:
        call.require(role)
    check_parameters(request, parameters)
    return call


def check_parameters(request: Request, parameters: Collection[str]) -> None:
    """Were a misspelt dry_run ignored, the upload would be stored."""
    if request.scope["query_string"] and (unknown := request.query_params.keys() - parameters):
        mend = f"It takes {listed(parameters)}." if parameters else "It takes none."
        raise InvalidInput.of(
            *(Problem(f"not a parameter of this route. {mend}", shown(name)) for name in unknown)
        )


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
