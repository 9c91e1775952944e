"""A site's memory versions, and going back to one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

from nearcase.domain.access import Role
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.services.runtime.context import Call, use_case
from nearcase.services.runtime.model_cache import active_version, fit_site_model
from nearcase.store.engine.database import Connection
from nearcase.store.queries import memory
from nearcase.store.queries.audit import Action
from nearcase.store.scope import Scope


@dataclass(frozen=True)
class MemoryEntry:
    """Version 0 is the model as trained, and has nothing but its number."""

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
class Memory:
    memory_version: int
    versions: Sequence[MemoryEntry]


@use_case(Role.STEWARD)
async def memory_of(call: Call, model: str) -> Memory:
    active_version(call.snapshot, model)
    listed = await _listed(call, model, call.site.memories[model].version)
    await call.audit(Action.READ_MEMORY, model)
    return listed


@use_case(Role.STEWARD)
async def roll_back(call: Call, model: str, to: int) -> Memory:
    """Makes any version the active one again. None is deleted, so a rollback can be undone too."""
    version, scope, runtime = active_version(call.snapshot, model), Scope(call.site.name, model), call.runtime
    listed = await _listed(call, model, to)
    if not any(entry.active for entry in listed.versions):
        raise InvalidInput.of(
            Problem(f"no such memory version. They run from 0 to {len(listed.versions) - 1}.", "to")
        )
    # Fitting first refuses a version whose rows today's model cannot take.
    fitted = await call.run_long(
        lambda: fit_site_model(runtime.library, scope, to, runtime.library.bundle(model, version))
    )
    records = call.records(Action.ROLL_BACK, model, [(None, f"memory version {to}")], result=listed)
    await call.commit(records, lambda writing: memory.activate(writing, scope, to), advances=True)
    runtime.models.keep(scope, call.site.memories[model].moved_to(to), fitted)
    return listed


async def _listed(call: Call, model: str, active: int) -> Memory:
    scope = Scope(call.site.name, model)

    def read(connection: Connection) -> list[MemoryEntry]:
        sizes = memory.sizes(connection, scope)
        return [
            MemoryEntry(active=number == active, rows=sizes.get(number, 0), **asdict(version))
            for number, version in memory.versions(connection, scope).items()
        ]

    return Memory(active, [MemoryEntry(0, active == 0), *await call.runtime.read(read)])
