"""A site's memory versions, and going back to one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import active_version, fit_site_model
from nearcase.services.runtime.use_case import Prepared, use_case
from nearcase.store.engine.database import Connection
from nearcase.store.queries import memory
from nearcase.store.queries.audit import Action


@dataclass(frozen=True)
class MemoryEntry:
    """One version of a site's memory. Version 0 is the model as trained, and has only its number."""

    version: int
    active: bool
    rows: int = 0
    parent: int | None = None
    restandardise: bool = False
    prevalence: float | None = None
    verdict: str | None = None
    created_at: datetime | None = None
    created_by: str | None = None


@dataclass(frozen=True)
class MemoryHistory:
    memory_version: int
    versions: Sequence[MemoryEntry]


@use_case(Role.STEWARD)
async def history(context: Context, model: str) -> Prepared[MemoryHistory]:
    active_version(context.snapshot, model)
    listed = await _listed(context, model, context.site.memories[model].version)
    return Prepared(listed, context.audit(Action.READ_MEMORY, model))


@use_case(Role.STEWARD)
async def roll_back(context: Context, model: str, to: int) -> Prepared[MemoryHistory]:
    """The versions, with `to` made the active one. None is deleted, so a rollback can be undone too."""
    version, scope, runtime = active_version(context.snapshot, model), context.scope(model), context.runtime
    listed = await _listed(context, model, to)
    if not any(entry.active for entry in listed.versions):
        raise InvalidInput.of(
            Problem(f"no such memory version. They run from 0 to {len(listed.versions) - 1}.", "to")
        )
    # Fitting first refuses a version whose rows today's model cannot take.
    fitted = await context.run_long(
        lambda: fit_site_model(runtime.library, scope, to, runtime.library.bundle(model, version))
    )
    return Prepared(
        listed,
        context.audit(Action.ROLL_BACK, model, detail=f"memory version {to}"),
        lambda writing: memory.activate(writing, scope, to),
        advances=True,
        after_commit=partial(runtime.models.keep, context.snapshot, scope, to, fitted),
    )


async def _listed(context: Context, model: str, active: int) -> MemoryHistory:
    scope = context.scope(model)

    def read(connection: Connection) -> list[MemoryEntry]:
        sizes = memory.sizes(connection, scope)
        return [
            MemoryEntry(active=number == active, rows=sizes.get(number, 0), **asdict(version))
            for number, version in memory.versions(connection, scope).items()
        ]

    return MemoryHistory(active, [MemoryEntry(0, active == 0), *await context.read(read)])
