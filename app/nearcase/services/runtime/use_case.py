"""Running a use case: prepare, commit, and prepare again if the site changed in between.

A use case works from the server's cached snapshot, writes nothing itself, and returns what is to be stored.
The commit, which every use case has because reads are audited too, checks that the snapshot was current.
So a change made through any server holds for the very next request, at no cost to the others.
"""

from collections.abc import Awaitable, Callable, Collection, Generator
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from nearcase.domain.access import Role
from nearcase.domain.errors import Conflict, InvalidInput, NotFound, Unavailable
from nearcase.services.runtime.context import Context
from nearcase.store.engine.database import Connection
from nearcase.store.engine.generation import Outdated
from nearcase.store.engine.writer import Commit
from nearcase.store.queries.records import Records
from nearcase.store.queries.replies import AlreadyAnswered

P = ParamSpec("P")
T = TypeVar("T")
_MOST_PREPARATIONS = 50


@dataclass(slots=True)
class Prepared(Generic[T]):
    """A use case's result, and all that one transaction must store before it is given out."""

    result: T
    records: Records
    write: Callable[[Connection], object] | None = None
    # Whether `write` changes what servers cache.
    advances: bool = False
    after_commit: Callable[[], Awaitable[None]] | None = None
    # Patients whom the result shows, beyond those in the audit entries.
    also_shown: Collection[str | None] = ()
    is_dry_run: bool = False


@dataclass(slots=True)
class Operation(Generic[T]):
    """A use case with its arguments. Awaiting it runs it, and gives its result."""

    context: Context
    prepare: Callable[[], Awaitable[Prepared[T]]]
    takes_turns: bool

    def __await__(self) -> Generator[Any, None, T]:
        return (self._run_in_turn() if self.takes_turns else self._run()).__await__()

    async def _run_in_turn(self) -> T:
        async with self.context.runtime.memory_turns[self.context.site.name]:
            return await self._run()

    async def _run(self) -> T:
        context, prepared, preparations = self.context, None, 0
        while prepared or preparations < _MOST_PREPARATIONS:
            try:
                if prepared is None:
                    preparations += 1
                    prepared = await self.prepare()
                await context.runtime.writer.commit(
                    Commit(context.snapshot.generation, prepared.records, prepared.write, prepared.advances)
                )
            except Outdated:
                # After a change to another site, or to a key, what was prepared still holds.
                if await context.refresh():
                    prepared = None
            except AlreadyAnswered:
                prepared = None
            except (InvalidInput, NotFound, Conflict):
                # A refusal may rest on an old snapshot too.
                if not await context.refresh():
                    raise
                prepared = None
            else:
                if prepared.after_commit:
                    await prepared.after_commit()
                return prepared.result
        raise Unavailable(
            "The site's models are changing faster than this request can run. Try again shortly."
        )


def use_case(
    role: Role, *, takes_turns: bool = False
) -> Callable[
    [Callable[Concatenate[Context, P], Awaitable[Prepared[T]]]],
    Callable[Concatenate[Context, P], Operation[T]],
]:
    """A decorator: the function checks the caller's role, and returns an Operation.

    Of a site's use cases with `takes_turns`, one runs at a time. That spares a second upload the work that
    the first would put out of date.
    """

    def decorate(
        prepare: Callable[Concatenate[Context, P], Awaitable[Prepared[T]]],
    ) -> Callable[Concatenate[Context, P], Operation[T]]:
        @wraps(prepare)
        def operation(context: Context, /, *arguments: P.args, **options: P.kwargs) -> Operation[T]:
            context.require(role)
            return Operation(context, partial(prepare, context, *arguments, **options), takes_turns)

        return operation

    return decorate
