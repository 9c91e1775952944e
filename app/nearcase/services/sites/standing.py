"""What a site's recorded outcomes count as today. Quality, the memory and a steward's answer all ask here."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Self

from nearcase.domain.cases.case import Value
from nearcase.domain.errors import InvalidInput
from nearcase.domain.outcomes.counting import LateScores, RecordedOutcome, counting, one_for_each_visit
from nearcase.domain.outcomes.not_counted import Exclusion
from nearcase.domain.outcomes.timing import Ruling
from nearcase.domain.outcomes.waiting import Waiting
from nearcase.services.models.library import Library
from nearcase.services.runtime.model_cache import ActiveModel


def readable(
    recorded: Iterable[RecordedOutcome], active: ActiveModel, library: Library
) -> Iterator[RecordedOutcome]:
    """The outcomes in today's model's terms. One that it does not predict says nothing of it."""
    for one in recorded:
        try:
            outcome = library.outcome_of(one.outcome, one.model_version, active.bundle)
        except InvalidInput:
            continue
        yield one if outcome == one.outcome else replace(one, outcome=outcome)


@dataclass(frozen=True)
class Standings:
    ruling: Ruling
    late: LateScores
    # Among all the site's visits.
    waiting: Waiting

    @classmethod
    def of(cls, recorded: Iterable[RecordedOutcome], active: ActiveModel) -> Self:
        """From all the site's `readable` outcomes, a patient's together. Only a horizon needs them read."""
        timing, claims = active.timing, []
        late = LateScores(timing.horizon)
        for one in one_for_each_visit(recorded) if timing.horizon else ():
            claims.append(one.claim)
            late.add(one)
        ruling = timing.ruling(claims, datetime.now(UTC))
        waits = ((claim.visit, ruling(claim).wait) for claim in claims)
        return cls(ruling, late, Waiting.of(waits, timing, active.reader.zone))

    def forecasts(
        self, recorded: Iterable[RecordedOutcome], left_out: Counter[Exclusion]
    ) -> Iterator[tuple[RecordedOutcome, Value, float | None]]:
        """The outcomes that quality judges now, each with the outcome and the days that it counts as."""
        for one in counting(self._in_time(recorded, left_out), left_out):
            if (standing := self.ruling(one.claim)).outcome is not None:
                yield one, standing.outcome, standing.days
            else:
                left_out[Exclusion.WAITING] += 1

    def _in_time(
        self, recorded: Iterable[RecordedOutcome], left_out: Counter[Exclusion]
    ) -> Iterator[RecordedOutcome]:
        for one in recorded:
            if self.late.rules_out(one):
                left_out[Exclusion.SCORED_LATE] += 1
            else:
                yield one
