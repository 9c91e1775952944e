"""Scoring many cases for one request, and storing all of them or none."""

import secrets
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.errors import Erased, NearcaseError, TooLarge, Unavailable
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Spec
from nearcase.features.memory.active_model import ActiveModel, active_model
from nearcase.features.scores import queries
from nearcase.features.scores.replacing import Replacements
from nearcase.features.scores.storing import store_scores
from nearcase.runtime import jobs
from nearcase.runtime.context import Context
from nearcase.runtime.database.connections import Connection, ConnectionLost
from nearcase.runtime.jobs import JobKind
from nearcase.runtime.retry_scope import RetryScope
from nearcase.runtime.snapshot import Site
from nearcase.runtime.unit_of_work import Operation, UnitOfWork, commit, use_case
from nearcase.tabular.cases import TableCases

MOST_EXPLAINED = 200
# A batch that has not ended by then has lost its server.
_LONGEST_RUN = timedelta(minutes=10)
# Between parts, the site's other long work gets its turn.
_CASES_IN_A_PART = 500
_ERASED = Erased("This patient was erased while the batch was under way, so the row is not stored.")
_NOTHING_STORED = "This request stored nothing, so the whole batch can be sent again."
_IN_DOUBT = "The connection failed at the last moment, so either the whole batch is stored or none of it."


class _Expired(Exception):
    """The batch took so long that its job closed it."""


@dataclass(frozen=True)
class Batch:
    spec: Spec
    # A score or a refusal for each row, in the order sent.
    results: Sequence[Score | NearcaseError]
    # None if none was sent.
    patient_ids: Sequence[str | None] | None
    warnings: tuple[Notice, ...]


@asynccontextmanager
async def scoring_batch(
    context: Context, model: str, read: Callable[[CaseReader], TableCases], *, explain: bool
) -> AsyncIterator[Operation[Batch]]:
    """The operation that scores a batch, and stores it in one commit."""
    context.require(Role.SCORER)
    batch = _OpenBatch(model, read, explain)
    try:
        yield Operation(context, batch.run, RetryScope.SCORES)
    except _Expired:
        raise Unavailable(f"The batch took so long that it was given up. {_NOTHING_STORED}") from None
    except Unavailable as outage:
        is_in_doubt = batch.is_committing and isinstance(outage, ConnectionLost)
        raise Unavailable(f"{outage.message} {_IN_DOUBT if is_in_doubt else _NOTHING_STORED}") from outage
    finally:
        if batch.is_open:
            with suppress(NearcaseError):
                await close_batch(context, batch.id)


@use_case(Role.SCORER)
async def _open_batch(work: UnitOfWork, batch: str) -> None:
    work.insert(queries.OPEN, [(batch, work.site.name, "", "")])
    jobs.enqueue(work, JobKind.CLOSE_BATCH, batch, at=datetime.now(UTC) + _LONGEST_RUN)


@use_case(Role.SCORER)
async def close_batch(work: UnitOfWork, batch: str) -> None:
    """Forgets a batch that stored nothing. It is the job for one whose server was killed, too."""
    work.write(queries.close, batch)
    jobs.cancel(work, JobKind.CLOSE_BATCH, batch)


@dataclass(frozen=True)
class _Scored:
    """A batch as one model scored it."""

    active: ActiveModel
    site: Site
    sent: TableCases
    scores: list[Score]

    def is_outdated(self, context: Context) -> bool:
        """Whether another version is active now, or the memory may have held a patient since erased."""
        model, now = self.active.scope.model, context.site
        has_erased = now.erasures != self.site.erasures and now.memories[model] != self.site.memories[model]
        return has_erased or context.snapshot.active_version(model) != self.active.stamp.version

    def without(self, erased: Collection[str]) -> Batch:
        sent, scores = self.sent, iter(self.scores)
        results = [next(scores) if isinstance(row, Case) else row for row in sent.rows]
        batch = Batch(self.active.spec, results, sent.patient_ids, sent.warnings)
        if not (erased and sent.patient_ids):
            return batch
        rows = zip(results, sent.patient_ids, strict=True)
        return replace(
            batch,
            results=[_ERASED if patient_id in erased else result for result, patient_id in rows],
            patient_ids=[None if patient_id in erased else patient_id for patient_id in sent.patient_ids],
        )


@dataclass
class _OpenBatch:
    """What lasts from one attempt to the next, so that few changes to the site have it scored again."""

    model: str
    read: Callable[[CaseReader], TableCases]
    explain: bool
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    scored: _Scored | None = None
    is_open: bool = False
    is_committing: bool = False

    async def run(self, work: UnitOfWork) -> Batch:
        self.is_committing = False
        if self.scored is None or self.scored.is_outdated(work):
            self.scored = await self._score(work)
        sent = set(filter(None, self.scored.sent.patient_ids or ()))
        erased = await work.read(queries.erased_among, self.id, sent)
        kept = [score for score in self.scored.scores if score.case.patient_id not in erased]
        await work.run_long(lambda: store_scores(work, self.model, kept))
        # The reply names those whose rows were refused, too.
        work.patients |= sent - erased
        work.write(self._close)
        jobs.cancel(work, JobKind.CLOSE_BATCH, self.id)
        work.after_commit.append(self._closed)
        return self.scored.without(erased)

    async def _score(self, work: UnitOfWork) -> _Scored:
        active = await active_model(work, self.model)
        if not self.is_open:
            await _open_batch(work.context, self.id)
            self.is_open = True
        sent = await work.run_long(lambda: self.read(active.reader))
        cases = [row for row in sent.rows if isinstance(row, Case)]
        if self.explain and len(cases) > MOST_EXPLAINED:
            raise TooLarge(
                f"A batch with explanations holds at most {MOST_EXPLAINED} cases. Send it in parts."
            )
        await commit(work.context, queries.name_patients, self.id, set(filter(None, sent.patient_ids or ())))
        score = partial(
            _scores, active, await Replacements.of(work, self.model, cases), self.explain, datetime.now(UTC)
        )
        scores = []
        for start in range(0, len(cases), _CASES_IN_A_PART):
            scores += await work.run_long(partial(score, cases[start : start + _CASES_IN_A_PART]))
        return _Scored(active, work.site, sent, scores)

    def _close(self, connection: Connection) -> None:
        # Once it is closed, erasures no longer reach it.
        if not queries.close(connection, self.id):
            raise _Expired
        self.is_committing = True

    def _closed(self) -> None:
        self.is_open = False


def _scores(
    active: ActiveModel, replacements: Replacements, explain: bool, now: datetime, cases: Sequence[Case]
) -> list[Score]:
    explanations = active.model.explain(cases) if explain else [None] * len(cases)
    results = zip(cases, active.model.predict(cases), explanations, strict=True)
    return [
        replacements.noted(active.new_score(case, prediction, explanation, now))
        for case, prediction, explanation in results
    ]
