"""What a site's recorded outcomes count as today. Quality, the memory and a steward's answer all ask here."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Self

import numpy as np

from nearcase.domain.outcomes.timing import EffectiveOutcomes, EligibilityRule, Timing, reports_among
from nearcase.domain.outcomes.waiting import Waiting
from nearcase.features.outcomes.counting import (
    OutcomeRecords,
    Positions,
    counting,
    one_for_each_visit,
    stands,
    visit_numbers,
)
from nearcase.features.outcomes.not_counted import Exclusion


@dataclass(frozen=True, eq=False)
class EligibleOutcomes:
    records: OutcomeRecords
    timing: Timing
    # The position of each visit's outcome.
    visits: Positions
    eligibility_rule: EligibilityRule
    # For each of the records.
    effective: EffectiveOutcomes

    @classmethod
    def of(cls, records: OutcomeRecords, timing: Timing) -> Self:
        """With a horizon, what one outcome counts as depends on the others, so it takes all the site's."""
        visits = one_for_each_visit(records)
        followed = reports_among(records, visits[~records["is_held"][visits]])
        by_time = timing.eligibility_rule(followed, datetime.now(UTC))

        def eligibility_rule(some: OutcomeRecords) -> EffectiveOutcomes:
            return by_time(some).holding(some["is_held"])

        return cls(records, timing, visits, eligibility_rule, eligibility_rule(records))

    @property
    def counted_visits(self) -> Positions:
        """The position of each visit's outcome, where that does not wait."""
        return self.visits[self.effective.counts[self.visits]]

    @property
    def unreadable_visits(self) -> int:
        """How many visits have only outcomes that today's model cannot read."""
        return len(np.unique(visit_numbers(self.records)[stands(self.records)])) - len(self.visits)

    def judged(self, left_out: Counter[Exclusion]) -> Positions:
        """The outcomes that quality judges now. The other readable ones are tallied."""
        chosen = counting(self.records, self.timing.horizon, left_out)
        counts = self.effective.counts[chosen]
        left_out[Exclusion.WAITING] += int(np.count_nonzero(~counts))
        return chosen[counts]

    def waiting(self, among: Positions, zone: tzinfo) -> Waiting:
        return Waiting.of(reports_among(self.records, among), self.effective.waits[among], self.timing, zone)
