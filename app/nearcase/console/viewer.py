"""Who is looking at a page, and at which model."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from nearcase.console.guards import secret_of
from nearcase.domain.access import Caller, Role
from nearcase.domain.errors import Unauthenticated
from nearcase.services.auth.authentication import Session
from nearcase.services.models import listing
from nearcase.services.models.listing import ModelView
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import active_version
from nearcase.web.admission import admit, slot_for

_VIEWER = "nearcase.viewer"
# A spec's description says this of a model that is only for trying nearcase out.
_DEMONSTRATION = "not for patient care"


@dataclass(frozen=True)
class Viewer:
    context: Context
    models: Sequence[ModelView]
    # The name of the model in the address or, where it names none, of the first. Empty if there is none.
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
        raise Unauthenticated("")
    context = await admit(request, Session(secret_of(request)))
    views = await listing.list_models(context)
    names = [view.bundle.name for view in views]
    asked = request.path_params.get("model")
    viewer = request.scope[_VIEWER] = Viewer(
        context, views, asked if asked in names else next(iter(names), "")
    )
    if asked is not None:
        active_version(context.snapshot, asked)
    return viewer


def viewer_of(request: Request) -> Viewer | None:
    """The viewer, or None where nobody is signed in yet."""
    viewer: Viewer | None = request.scope.get(_VIEWER)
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
