"""Running a use case: prepare, commit, and prepare again if the site changed in between.

A use case works from the server's cached snapshot, writes nothing itself, and returns what is to be stored.
The commit, which every use case has because reads are audited too, checks that the snapshot was current.
So a change made through any server holds for the very next request, at no cost to the others.
"""

import hashlib
from collections.abc import Awaitable, Callable, Collection, Generator
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast

from nearcase.domain.access import Role, digest_of
from nearcase.domain.errors import Conflict, Erased, InvalidInput, NotFound, Unavailable
from nearcase.services.runtime.basis import Basis
from nearcase.services.runtime.context import Context
from nearcase.store.engine.database import Connection, Outdated
from nearcase.store.queries.access.audit import Action
from nearcase.store.queries.configuration.snapshot import Snapshot
from nearcase.store.queries.scoring.records import AlreadyAnswered, KeptReply, Records, Reply, kept_reply

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")
_MOST_PREPARATIONS = 50
MOST_KEY_CHARACTERS = 255


class Overtaken(Exception):
    """Raised by a write that finds its work out of date. The use case is prepared again."""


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
    # The batch whose staged scores the result shows too.
    batch: int | None = None

    def giving(self, result: U) -> "Prepared[U]":
        """The same work, with another result."""
        return replace(cast(Prepared[U], self), result=result)


@dataclass(slots=True)
class Operation(Generic[T]):
    """A use case with its arguments. Awaiting it runs it, and gives its result."""

    context: Context
    prepare: Callable[[], Awaitable[Prepared[T]]]
    takes_turns: bool
    rests_on: Basis = Basis.SITE
    is_prompt: bool = False

    def __await__(self) -> Generator[Any, None, T]:
        return (self._run_in_turn() if self.takes_turns else self._run()).__await__()

    async def _run_in_turn(self) -> T:
        async with self.context.runtime.memory_turns[self.context.site.name]:
            return await self._run()

    async def _run(self) -> T:
        context, prepared, preparations = self.context, None, 0
        context.lane = context.runtime.prompt if self.is_prompt else context.runtime.short
        is_long = self.rests_on is not Basis.SITE
        if is_long:
            await context.refresh()
        while prepared or preparations < _MOST_PREPARATIONS:
            try:
                if prepared is None:
                    preparations += 1
                    prepared = await self.prepare()
                await context.runtime.writer.commit(
                    context.snapshot.generation, prepared.records, prepared.write, prepared.advances
                )
            except Outdated:
                # After a change to another site, or to a key, what was prepared still holds.
                old = context.snapshot
                if await context.refresh() and not (is_long and prepared and self._holds(prepared, old)):
                    prepared = None
            except (AlreadyAnswered, Overtaken):
                prepared = None
            except (InvalidInput, NotFound, Conflict) as refusal:
                # A refusal may rest on an old snapshot too. Long work began from a current one, and looks
                # once more only for what a merge may have moved while it read.
                is_final = is_long and (isinstance(refusal, InvalidInput) or preparations > 1)
                if not await context.refresh() or is_final:
                    raise
                prepared = None
            else:
                if prepared.after_commit:
                    await prepared.after_commit()
                return prepared.result
        raise Unavailable(
            "The site's models are changing faster than this request can run. Try again shortly."
        )

    def _holds(self, prepared: Prepared[T], old: Snapshot) -> bool:
        """Whether long work outlasts its site's changes since `old`. Its audit entries say whose it is."""
        context, entries = self.context, prepared.records.audit
        patients = {entry.patient_id for entry in entries}.union(prepared.also_shown)
        return bool(entries) and all(
            model and not self.rests_on.has_changed(old, context.snapshot, context.site.name, model, patients)
            for model in {entry.model for entry in entries}
        )


def use_case(
    role: Role, *, takes_turns: bool = False, rests_on: Basis = Basis.SITE, is_prompt: bool = False
) -> Callable[
    [Callable[Concatenate[Context, P], Awaitable[Prepared[T]]]],
    Callable[Concatenate[Context, P], Operation[T]],
]:
    """A decorator: the function checks the caller's role, and returns an Operation.

    Of a site's use cases with `takes_turns`, one runs at a time. That spares a second upload the work that
    the first would put out of date. Long work says what it `rests_on`. A score `is_prompt`: its reads and
    short work wait for nothing but other scores.
    """

    def decorate(
        prepare: Callable[Concatenate[Context, P], Awaitable[Prepared[T]]],
    ) -> Callable[Concatenate[Context, P], Operation[T]]:
        @wraps(prepare)
        def operation(context: Context, /, *arguments: P.args, **options: P.kwargs) -> Operation[T]:
            context.require(role)
            work = partial(prepare, context, *arguments, **options)
            return Operation(context, work, takes_turns, rests_on, is_prompt)

        return operation

    return decorate


@dataclass(frozen=True)
class IdempotencyKey:
    """Makes a retry safe: a request that repeats it gets the first answer, and stores nothing more."""

    # Only a digest is kept, because callers build these keys from patients' identifiers.
    digest: str
    request_digest: str

    @classmethod
    def of(cls, key: str, target: str, body: bytes) -> Self:
        if not 0 < len(key) <= MOST_KEY_CHARACTERS:
            raise InvalidInput(f"An Idempotency-Key has 1 to {MOST_KEY_CHARACTERS} characters.")
        return cls(digest_of(key), digest_of(target + hashlib.sha256(body).hexdigest()))


async def answer_once(
    operation: Operation[T], key: IdempotencyKey, render: Callable[[T], Awaitable[Reply]]
) -> Reply:
    """The first reply under this key. A new one is stored by the operation's own transaction."""
    context, site = operation.context, operation.context.site.name

    async def prepare() -> Prepared[Reply]:
        if first := await context.read(kept_reply, site, key.digest):
            return _replay(context, key, first)
        work = await operation.prepare()
        reply, records = await render(work.result), work.records
        if not work.is_dry_run:
            shown = {row.patient_id for row in records.audit}.union(work.also_shown)
            kept = KeptReply(
                site, key.digest, key.request_digest, reply, list(filter(None, shown)), work.batch
            )
            records = replace(records, reply=kept)
        return Prepared(reply, records, work.write, work.advances, work.after_commit, work.also_shown)

    return await Operation(context, prepare, operation.takes_turns, operation.rests_on, operation.is_prompt)


def _replay(context: Context, key: IdempotencyKey, first: KeptReply) -> Prepared[Reply]:
    if not first.request_digest:
        raise Erased("This request was answered before, and a patient in it has since been erased.")
    if first.request_digest != key.request_digest:
        raise InvalidInput("This Idempotency-Key was used for another request. Give each request its own.")
    return Prepared(first.reply, context.audit(Action.REPLAY, None, *first.patient_ids))
