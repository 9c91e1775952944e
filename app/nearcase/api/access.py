"""The caller of a route: authenticated, allowed, and given a place in its site's lane."""

from collections.abc import AsyncIterator, Callable, Collection
from typing import Annotated

from fastapi import Depends, Request

from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.matching import listed, shown
from nearcase.services.call import Call
from nearcase.web.admission import bearer_of, enter, place_for, runtime_of


async def call_of(request: Request, role: Role | None, parameters: Collection[str]) -> Call:
    call = enter(request, await Call.with_key(runtime_of(request), bearer_of(request)))
    if role is not None:
        call.require(role)
    # Were a misspelt dry_run ignored, the upload would be stored.
    if request.scope["query_string"] and (unknown := request.query_params.keys() - parameters):
        mend = f"It takes {listed(parameters)}." if parameters else "It takes none."
        raise InvalidInput.of(
            *(Problem(f"not a parameter of this route. {mend}", shown(name)) for name in unknown)
        )
    return call


def _admitted(role: Role | None) -> Callable[[Request], AsyncIterator[Call]]:
    async def admit(request: Request) -> AsyncIterator[Call]:
        parameters = [parameter.alias for parameter in request.scope["route"].dependant.query_params]
        call = await call_of(request, role, parameters)
        with place_for(call, request):
            yield call

    return admit


AnyKey = Annotated[Call, Depends(_admitted(None))]
Scorer = Annotated[Call, Depends(_admitted(Role.SCORER))]
Steward = Annotated[Call, Depends(_admitted(Role.STEWARD))]
Admin = Annotated[Call, Depends(_admitted(Role.ADMIN))]
