"""Who may come in, and how many at once. Both are settled before a body is read."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import Annotated, TypeVar
from weakref import WeakKeyDictionary

from fastapi import Depends, Request

from nearcase.domain.access import Role
from nearcase.domain.errors import Busy, InvalidInput, NearcaseError, Problem, Unauthenticated, Unavailable
from nearcase.domain.matching import listed, shown
from nearcase.services.auth.authentication import ApiKey, Credential, authenticate
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.process import Runtime
from nearcase.services.runtime.waiting import Slot
from nearcase.settings import Settings
from nearcase.store.engine.database import ConnectionLost
from nearcase.web.addresses import Failures, address_of

T = TypeVar("T")
_CONTEXT = "nearcase.context"
_SHOWED_A_KEY = "nearcase.showed_a_key"
_IN_DOUBT = "The connection failed while this request was under way, so it may or may not have been stored."
_failures: WeakKeyDictionary[Runtime, Failures] = WeakKeyDictionary()


def runtime_of(request: Request) -> Runtime:
    """The runtime, to pass to a service that has no caller yet."""
    runtime: Runtime = request.scope["state"]["runtime"]
    return runtime


def settings_of(request: Request) -> Settings:
    return runtime_of(request).settings


def key_of(request: Request) -> ApiKey:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthenticated('Send your key in the header "Authorization: Bearer KEY".')
    request.scope[_SHOWED_A_KEY] = True
    return ApiKey(secret.strip())


async def admit(request: Request, credential: Credential, role: Role | None = None) -> Context:
    """The request's context, which `refusal_for` finds again."""
    context = request.scope[_CONTEXT] = await authenticate(runtime_of(request), credential)
    if role is not None:
        context.require(role)
    return context


def check_parameters(request: Request, parameters: Collection[str]) -> None:
    """Refuses any other query parameter. Were a misspelt dry_run ignored, the upload would be stored."""
    if request.scope["query_string"] and (unknown := request.query_params.keys() - parameters):
        mend = f"It takes {listed(parameters)}." if parameters else "It takes none."
        raise InvalidInput.of(
            *(Problem(f"not a parameter of this route. {mend}", shown(name)) for name in unknown)
        )


def slot_for(context: Context, request: Request) -> Slot:
    """The request's slot. A body that is larger than a case, or states no length, has the tighter limit."""
    length = request.headers.get("content-length")
    is_large = int(length) > context.limits.case_bytes if length else "transfer-encoding" in request.headers
    return context.slot(is_large=is_large)


async def refusal_for(request: Request, error: NearcaseError) -> NearcaseError:
    """The error to answer with: this one, unless the key was just revoked, which no commit has checked."""
    if isinstance(error, ConnectionLost) and request.method != "GET":
        return Unavailable(f"{error.message} {_IN_DOUBT}")
    if _CONTEXT in request.scope and not isinstance(error, Busy | Unavailable | Unauthenticated):
        try:
            await request.scope[_CONTEXT].refresh()
        except (Unauthenticated, Unavailable) as graver:
            error = graver
    if isinstance(error, Unauthenticated) and _SHOWED_A_KEY in request.scope:
        return counted_failure(request, error)
    return error


def counted_failure(request: Request, error: NearcaseError) -> NearcaseError:
    """The answer to a bad key, token or sign-in: this error, or Busy if its address has sent too many.

    Only failures come here, so a good key is never turned away for its neighbours' sake.
    """
    runtime = runtime_of(request)
    failures = _failures.setdefault(runtime, Failures(runtime.settings.max_bad_keys))
    if failures.is_one_too_many(address_of(request.scope, runtime.settings.behind_tls_proxy)):
        return Busy(f"Too many bad keys or sign-ins have come from this address. {error.message}")
    return error


def run_for_page(request: Request, work: Callable[[], T]) -> Awaitable[T]:
    """The result of drawing a page or reading a form, off the event loop and in the turn of its site."""
    context: Context | None = request.scope.get(_CONTEXT)
    turn = (context.caller.site, context.caller.id) if context else (None, "")
    return runtime_of(request).pages.run(work, *turn)


def admitting(
    role: Role | None, credential_of: Callable[[Request], Credential] = key_of
) -> Callable[[Request], AsyncIterator[Context]]:
    """A dependency that gives a route its context, and holds a slot while it runs."""

    async def admitted(request: Request) -> AsyncIterator[Context]:
        context = await admit(request, credential_of(request), role)
        check_parameters(request, [one.alias for one in request.scope["route"].dependant.query_params])
        with slot_for(context, request):
            yield context

    return admitted


AnyKey = Annotated[Context, Depends(admitting(None))]
Scorer = Annotated[Context, Depends(admitting(Role.SCORER))]
Steward = Annotated[Context, Depends(admitting(Role.STEWARD))]
Admin = Annotated[Context, Depends(admitting(Role.ADMIN))]
