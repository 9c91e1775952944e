"""Storing a batch in parts that nobody sees, and clearing those of a batch that failed."""

import asyncio
import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Self

from nearcase.domain.errors import Unavailable
from nearcase.domain.scores.score import Score
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.process import Runtime
from nearcase.services.runtime.use_case import Operation, Prepared
from nearcase.store.engine.database import Connection, Outdated
from nearcase.store.queries.scoring import batches
from nearcase.store.queries.scoring.records import Records

_LOOK_SECONDS = 1
_VOUCH_AFTER = timedelta(seconds=5)
_DEAD_AFTER = timedelta(seconds=30)

log = logging.getLogger(__name__)


@dataclass
class Stage:
    """One batch's place in the database, from its beginning until it is published or released."""

    context: Context
    id: int
    # The site's count of erasures when `_erased` was last complete.
    _erasures: int
    _erased: set[str] = field(default_factory=set)

    @classmethod
    async def begin(cls, context: Context) -> Self:
        ids: list[int] = []
        await _commit(context, lambda connection: ids.append(batches.begin(connection, context.site.name)))
        context.runtime.own_batches[ids[-1]] = True
        return cls(context, ids[-1], context.site.erasures)

    async def erased_among(self, patient_ids: Collection[str | None]) -> set[str]:
        """Those of the batch's patients who were erased since it began."""
        if (erasures := self.context.site.erasures) != self._erasures:
            self._erased = await self.context.read(batches.erased_among, self.id, patient_ids)
            self._erasures = erasures
        return self._erased

    async def add(self, model: str, scores: Sequence[Score], patient_ids: Collection[str | None]) -> None:
        """Stores the scores unseen, without any of an erased patient. `patient_ids` are the whole batch's."""

        async def prepare() -> Prepared[None]:
            erased = await self.erased_among(patient_ids)
            kept = [score for score in scores if score.case.patient_id not in erased]
            records = self.context.audited_scores(model, kept) if kept else Records()
            return Prepared(None, Records(), partial(batches.stage, batch=self.id, records=records))

        await Operation(self.context, prepare, takes_turns=False)

    async def empty(self) -> None:
        while await self.context.read(batches.has_rows, self.id):
            await _commit(self.context, partial(batches.unstage_some, batch=self.id))

    def release(self) -> None:
        """Leaves the batch to be cleared, unless it was published."""
        self.context.runtime.own_batches[self.id] = False


async def _commit(context: Context, write: Callable[[Connection], object]) -> None:
    async def prepare() -> Prepared[None]:
        return Prepared(None, Records(), write)

    await Operation(context, prepare, takes_turns=False)


async def keep_clearing_batches(runtime: Runtime) -> None:
    """Vouches for this server's batches, and clears those that failed or lost their server. Runs for ever."""
    while True:
        try:
            with suppress(Unavailable):
                await _look_after_batches(runtime)
        except Exception:
            log.exception("An unfinished batch could not be cleared.")
        await asyncio.sleep(_LOOK_SECONDS)


async def _look_after_batches(runtime: Runtime) -> None:
    released = {batch for batch, is_running in runtime.own_batches.items() if not is_running}
    while changes := _changes(runtime, await runtime.read(batches.last_alive), released):
        for change in changes:
            with suppress(Outdated):
                await runtime.writer.commit((await runtime.refresh()).generation, Records(), change)
    for batch in released:
        del runtime.own_batches[batch]


def _changes(
    runtime: Runtime, last_alive: dict[int, datetime | None], released: set[int]
) -> list[Callable[[Connection], object]]:
    now, changes = datetime.now(UTC), list[Callable[[Connection], object]]()
    for batch, alive_at in last_alive.items():
        is_ours = batch in runtime.own_batches
        if alive_at is None or batch in released or (not is_ours and now - alive_at > _DEAD_AFTER):
            changes.append(partial(batches.give_up, batch=batch))
        elif is_ours and now - alive_at > _VOUCH_AFTER:
            changes.append(partial(batches.vouch_for, batch=batch))
    return changes
