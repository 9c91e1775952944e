"""What one request works with: its caller, and its view of the database."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from nearcase.domain.access import Caller, Role
from nearcase.domain.errors import Forbidden
from nearcase.domain.reading import read_patient_id
from nearcase.domain.scores.score import Score
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.runtime.process import Runtime
from nearcase.services.runtime.waiting import Slot
from nearcase.store.engine.database import Connection
from nearcase.store.queries.access.audit import Action, AuditRow
from nearcase.store.queries.access.looks import Look
from nearcase.store.queries.configuration.snapshot import Site, Snapshot
from nearcase.store.queries.scoring import scores as stored_scores
from nearcase.store.queries.scoring.records import Records
from nearcase.store.tables import Scope

P = ParamSpec("P")
T = TypeVar("T")


class Context:
    """Made by `authenticate`. `identify` finds the caller in a snapshot, or raises Unauthenticated."""

    def __init__(self, runtime: Runtime, identify: Callable[[Snapshot], Caller]) -> None:
        self.runtime = runtime
        self.limits = runtime.limits
        # Where `read` and `run_short` take their turns. Each use case sets it.
        self.lane = runtime.short
        self.snapshot = runtime.snapshot
        self.caller = identify(self.snapshot)
        self._identify = identify

    def require(self, role: Role) -> None:
        if not self.caller.role.covers(role):
            raise Forbidden(f"This needs the role {role}, and yours is {self.caller.role}.")

    def slot(self, *, is_large: bool = False) -> Slot:
        return Slot(self.runtime.tables if is_large else self.runtime.requests, self.caller.site)

    @property
    def site(self) -> Site:
        if self.caller.site is None:
            raise Forbidden("An admin key belongs to no site, and reads no patient's data.")
        return self.snapshot.sites[self.caller.site]

    def scope(self, model: str) -> Scope:
        return Scope(self.site.name, model)

    def patient(self, patient_id: object) -> str:
        """The identifier that this patient is filed under."""
        return self.site.filed_under(read_patient_id(patient_id, self.limits))

    def active_model(self, model: str) -> Awaitable[ActiveModel]:
        return self.runtime.models.get(self.snapshot, self.scope(model))

    async def read(
        self, query: Callable[Concatenate[Connection, P], T], *arguments: P.args, **options: P.kwargs
    ) -> T:
        """The query's result, from a transaction of its own off the event loop."""
        return await self.runtime.read_in(
            self.lane, lambda reading: query(reading, *arguments, **options), self.caller.site, self.caller.id
        )

    async def run_short(self, work: Callable[[], T]) -> T:
        """The result of work that blocks for moments, run off the event loop."""
        return await self.lane.run(work, self.caller.site, self.caller.id)

    def run_long(self, work: Callable[[], T]) -> Awaitable[T]:
        return self.runtime.long.run(work, self.site.name, self.caller.id)

    async def refresh(self) -> bool:
        """Whether the models or the caller's site have changed. Also checks the caller again."""
        old, self.snapshot = self.snapshot, await self.runtime.refresh()
        self.caller = self._identify(self.snapshot)
        new, site = self.snapshot, self.caller.site or ""
        return old.active_versions != new.active_versions or old.sites.get(site) != new.sites.get(site)

    def audit(
        self, action: Action, model: str | None = None, *patients: str | None, detail: str | None = None
    ) -> Records:
        """Entries to store: one for each patient, but one in all for a look, or where nobody is named."""
        entry = partial(AuditRow, self.site.name, datetime.now(UTC), self.caller.id, action, model)
        if len(patients) > 1 and action.is_look:
            return Records(look=Look(entry(patient_id=None, detail=detail), set(filter(None, patients))))
        return Records([entry(patient_id=patient, detail=detail) for patient in patients or [None]])

    def audited_scores(self, model: str, scores: Sequence[Score]) -> Records:
        """Scores to store, each with its audit entry."""
        site, now = self.site, datetime.now(UTC)
        rows, entries = [], []
        for score in scores:
            patient = score.case.patient_id and site.filed_under(score.case.patient_id)
            rows.append(stored_scores.row_of(site.name, patient, score))
            entries.append(AuditRow(site.name, now, self.caller.id, Action.SCORE, model, patient, score.id))
        return Records(entries, rows) if scores else self.audit(Action.SCORE, model)
