"""Scoring many cases for one request, and storing all of them or none."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from nearcase.domain.access import Role
from nearcase.domain.cases.case import Case
from nearcase.domain.errors import Erased, NearcaseError, TooLarge, Unavailable
from nearcase.domain.reading import CaseReader
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Spec
from nearcase.services.runtime.basis import Basis
from nearcase.services.runtime.context import Context
from nearcase.services.runtime.model_cache import ActiveModel, active_version
from nearcase.services.runtime.use_case import Operation, Prepared
from nearcase.services.scoring.replacing import Replacements
from nearcase.services.scoring.staging import Stage
from nearcase.store.engine.database import Connection, ConnectionLost, Outdated
from nearcase.store.queries.configuration.snapshot import Site
from nearcase.store.queries.scoring import batches
from nearcase.tabular.cases import TableCases

MOST_EXPLAINED = 200
# Single scores wait for the writer while it stores one part.
CASES_IN_A_PART = 500
_ERASED = Erased("This patient was erased while the batch was under way, so the row is not stored.")
_NOTHING_STORED = "This request stored nothing, so the whole batch can be sent again."
_IN_DOUBT = "The connection failed at the last moment, so either the whole batch is stored or none of it."


@dataclass(frozen=True)
class Batch:
    spec: Spec
    # A score or a refusal for each row, in the order sent.
    results: Sequence[Score | NearcaseError]
    # None if none was sent.
    patient_ids: Sequence[str | None] | None
    warnings: tuple[Notice, ...]


@contextmanager
def scoring_batch(
    context: Context, model: str, read: Callable[[CaseReader], TableCases], *, explain: bool
) -> Iterator[Operation[Batch]]:
    """The operation that scores and stores a batch. If the block ends before it has, nothing is stored."""
    context.require(Role.SCORER)
    run = _Run(context, model, read, explain)
    try:
        yield Operation(context, run.prepare, takes_turns=False, rests_on=Basis.SCORES)
    except batches.GivenUp:
        raise Unavailable(
            f"The batch stood still for so long that it was given up. {_NOTHING_STORED}"
        ) from None
    except Unavailable as outage:
        is_in_doubt = run.is_committing and isinstance(outage, ConnectionLost)
        raise Unavailable(f"{outage.message} {_IN_DOUBT if is_in_doubt else _NOTHING_STORED}") from outage
    finally:
        if run.stage:
            run.stage.release()


@dataclass(frozen=True)
class _Scored:
    """A batch as one model scored it. All its parts but the last are staged."""

    active: ActiveModel
    site: Site
    sent: TableCases
    scores: list[Score]
    last_part: list[Score]

    def is_void(self, context: Context) -> bool:
        """Whether another version is active now, or the memory may have held a patient since erased."""
        model, now = self.active.scope.model, context.site
        has_erased = now.erasures != self.site.erasures and now.memories[model] != self.site.memories[model]
        return has_erased or active_version(context.snapshot, model) != self.active.stamp.version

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
class _Run:
    """What lasts from one preparation to the next, so that few changes to the site cost a fresh start."""

    context: Context
    model: str
    read: Callable[[CaseReader], TableCases]
    explain: bool
    stage: Stage | None = None
    scored: _Scored | None = None
    is_committing: bool = False

    async def prepare(self) -> Prepared[Batch]:
        """The batch, with the commit that adds its last part and makes the others count."""
        context, self.is_committing = self.context, False
        stage = self.stage = self.stage or await Stage.begin(context)
        self.scored = self.scored or await self._score_and_stage(stage)
        if self.scored.is_void(context):
            self.scored = None
            raise Outdated
        erased = await stage.erased_among(self.scored.sent.patient_ids or ())
        batch = self.scored.without(erased)
        last_part = [score for score in self.scored.last_part if score.case.patient_id not in erased]

        def publish(connection: Connection) -> None:
            batches.publish(connection, stage.id)
            self.is_committing = True

        records = context.audited_scores(self.model, last_part)
        rows = zip(batch.patient_ids or (), batch.results, strict=False)
        refused = [patient_id for patient_id, result in rows if not isinstance(result, Score)]
        unstaged = [*refused, *(score.case.patient_id for score in last_part)]
        return Prepared(batch, records, publish, also_shown=unstaged, batch=stage.id)

    async def _score_and_stage(self, stage: Stage) -> _Scored:
        context, model = self.context, self.model
        await stage.empty()
        await context.refresh()
        site, active = context.site, await context.active_model(model)
        sent = await context.run_long(lambda: self.read(active.reader))
        cases = [row for row in sent.rows if isinstance(row, Case)]
        if self.explain and len(cases) > MOST_EXPLAINED:
            raise TooLarge(
                f"A batch with explanations holds at most {MOST_EXPLAINED} cases. Send it in parts."
            )
        replacements = await Replacements.of(context, model, cases)
        score = partial(_scores, active, replacements, self.explain, datetime.now(UTC))
        part = await context.run_long(partial(score, cases[:CASES_IN_A_PART]))
        scores = list(part)
        # Each part is scored while the one before it is being stored.
        for start in range(CASES_IN_A_PART, len(cases), CASES_IN_A_PART):
            scoring = context.run_long(partial(score, cases[start : start + CASES_IN_A_PART]))
            _, part = await asyncio.gather(stage.add(model, part, sent.patient_ids or ()), scoring)
            scores += part
        return _Scored(active, site, sent, scores, part)


def _scores(
    active: ActiveModel, replacements: Replacements, explain: bool, now: datetime, cases: Sequence[Case]
) -> list[Score]:
    explanations = active.model.explain(cases) if explain else [None] * len(cases)
    results = zip(cases, active.model.predict(cases), explanations, strict=True)
    return [
        replacements.noted(active.new_score(case, prediction, explanation, now))
        for case, prediction, explanation in results
    ]
