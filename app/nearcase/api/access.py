"""The caller of a route: authenticated, allowed, and given a place in its site's lane."""

from collections.abc import AsyncIterator, Callable
from typing import Annotated

from fastapi import Depends, Request

from nearcase.domain.access import Role
from nearcase.services.runtime.context import Call
from nearcase.web.admission import call_of, place_for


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
