"""One caller's request, from its key to its commit.

A call works from the server's cached snapshot, without asking the database first. Its commit, which every
call has because reads are audited too, then checks that the snapshot was current. If it was not, the call
runs again. So a change made through any server holds for the very next request, at no cost to the others.
"""

from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from datetime import UTC, datetime
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from nearcase.domain.access import Caller, Role, digest_of
from nearcase.domain.cases.identifiers import read_patient_id
from nearcase.domain.errors import Conflict, Forbidden, InvalidInput, NotFound, Unauthenticated, Unavailable
from nearcase.domain.scores.score import Score
from nearcase.services.runtime.model_cache import Served
from nearcase.services.runtime.process import Runtime
from nearcase.store.engine.database import Connection
from nearcase.store.engine.generation import Outdated
from nearcase.store.engine.writer import Commit
from nearcase.store.queries import scores as stored_scores
from nearcase.store.queries.audit import Action
from nearcase.store.queries.records import Records
from nearcase.store.queries.replies import KeptReply
from nearcase.store.queries.snapshot import Site, Snapshot
from nearcase.store.scope import Scope

P = ParamSpec("P")
T = TypeVar("T")
Identify = Callable[[Snapshot], Caller]
# What an audit entry is about: a patient and a detail, either of which may be absent.
Subject = tuple[str | None, str | None]
_MOST_ATTEMPTS = 50


def holder_of(key_digest: str) -> Identify:
    def identify(snapshot: Snapshot) -> Caller:
        key = snapshot.keys_by_digest.get(key_digest)
        if key is None or not key.works_at(datetime.now(UTC)):
            raise Unauthenticated("This key is unknown, revoked or expired. Ask your administrator for one.")
        return key.caller

    return identify


class Call:
    def __init__(self, runtime: Runtime, identify: Identify) -> None:
        self.runtime = runtime
        self.snapshot = runtime.snapshot
        self.caller = identify(self.snapshot)
        self._identify = identify
        # Set for a request with an idempotency key: turns its result into the reply that is kept.
        self.keep_reply: Callable[[Any, Collection[str]], KeptReply] | None = None

    @classmethod
    async def open(cls, runtime: Runtime, identify: Identify) -> Self:
        try:
            return cls(runtime, identify)
        except Unauthenticated:
            await runtime.refresh()
            return cls(runtime, identify)

    @classmethod
    def with_key(cls, runtime: Runtime, key: str) -> Awaitable[Self]:
        return cls.open(runtime, holder_of(digest_of(key)))

    def require(self, role: Role) -> None:
        if not self.caller.role.covers(role):
            raise Forbidden(
                f"This needs a key with the role {role}, and yours has the role {self.caller.role}."
            )

    @property
    def site(self) -> Site:
        if self.caller.site is None:
            raise Forbidden("An admin key belongs to no site, and reads no patient's data.")
        return self.snapshot.sites[self.caller.site]

    def patient(self, patient_id: object) -> str:
        """The identifier that this patient is filed under."""
        return self.site.filed_under(read_patient_id(patient_id, self.runtime.limits))

    def served(self, model: str) -> Awaitable[Served]:
        return self.runtime.models.get(self.snapshot, Scope(self.site.name, model))

    def run_long(self, work: Callable[[], T]) -> Awaitable[T]:
        return self.runtime.run_long(self.site.name, work)

    async def refresh(self) -> bool:
        """Catches up with the database, and says whether anything that this call may rest on has changed."""
        old, self.snapshot = self.snapshot, await self.runtime.refresh()
        self.caller = self._identify(self.snapshot)
        site = self.caller.site or ""
        return (old.active_versions, old.sites.get(site)) != (
            self.snapshot.active_versions,
            self.snapshot.sites.get(site),
        )

    def records(
        self,
        action: Action,
        model: str | None = None,
        subjects: Sequence[Subject] = (),
        *,
        scores: Sequence[Score] = (),
        result: object = None,
        also_named: Collection[str | None] = (),
    ) -> Records:
        """`result` is what the use case returns, and `also_named` any further patients that it shows."""
        site, now = self.site, datetime.now(UTC)
        filed = [
            (score.case.patient_id and site.filed_under(score.case.patient_id), score) for score in scores
        ]
        subjects = [*subjects, *((patient, score.id) for patient, score in filed)] or [(None, None)]
        reply = None
        if self.keep_reply and result is not None:
            named = {patient for patient, _ in subjects}.union(also_named)
            reply = self.keep_reply(result, [patient for patient in named if patient])
        return Records(
            [(site.name, now, self.caller.id, action, model, *subject) for subject in subjects],
            [stored_scores.row_of(site.name, patient, score) for patient, score in filed],
            reply,
        )

    async def commit(
        self, records: Records, work: Callable[[Connection], object] | None = None, *, advances: bool = False
    ) -> None:
        for _ in range(_MOST_ATTEMPTS):
            try:
                return await self.runtime.writer.commit(
                    Commit(self.snapshot.generation, records, work, advances)
                )
            except Outdated:
                if await self.refresh():
                    raise
        raise Outdated

    async def audit(self, action: Action, model: str | None = None, subjects: Sequence[Subject] = ()) -> None:
        await self.commit(self.records(action, model, subjects))


UseCase = Callable[Concatenate[Call, P], Coroutine[Any, Any, T]]


def use_case(role: Role) -> Callable[[UseCase[P, T]], UseCase[P, T]]:
    """Checks the caller's role, and runs the function again if its result or its refusal was out of date."""

    def decorate(work: UseCase[P, T]) -> UseCase[P, T]:
        @wraps(work)
        async def run(call: Call, /, *arguments: P.args, **options: P.kwargs) -> T:
            call.require(role)
            for _ in range(_MOST_ATTEMPTS):
                try:
                    return await work(call, *arguments, **options)
                except Outdated:
                    continue
                except (InvalidInput, NotFound, Conflict):
                    if not await call.refresh():
                        raise
            raise Unavailable(
                "The site's models are changing faster than this request can run. Try again shortly."
            )

        return run

    return decorate
