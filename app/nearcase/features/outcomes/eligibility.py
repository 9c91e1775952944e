"""What a site's recorded outcomes count as today. Quality, the memory and a steward's answer all ask here."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Self

import numpy as np

from nearcase.domain.outcomes.not_counted import Exclusion
from nearcase.domain.outcomes.timing import Ruling, Standings, Timing, claims_among
from nearcase.domain.outcomes.waiting import Waiting
from nearcase.features.outcomes.counting import (
    Facts,
    Positions,
    counting,
    one_for_each_visit,
    stands,
    visit_numbers,
)


@dataclass(frozen=True, eq=False)
class Ruled:
    facts: Facts
    timing: Timing
    # The position of each visit's outcome.
    visits: Positions
    ruling: Ruling
    # For each of the facts.
    standings: Standings

    @classmethod
    def of(cls, facts: Facts, timing: Timing) -> Self:
        """With a horizon, what one outcome counts as depends on the others, so it takes all the site's."""
        visits = one_for_each_visit(facts)
        ruling = timing.ruling(claims_among(facts, visits), datetime.now(UTC))
        return cls(facts, timing, visits, ruling, ruling(facts))

    @property
    def counted_visits(self) -> Positions:
        """The position of each visit's outcome, where that does not wait."""
        return self.visits[self.standings.counts[self.visits]]

    @property
    def unreadable_visits(self) -> int:
        """How many visits have only outcomes that today's model cannot read."""
        return len(np.unique(visit_numbers(self.facts)[stands(self.facts)])) - len(self.visits)

    def judged(self, left_out: Counter[Exclusion]) -> Positions:
        """The outcomes that quality judges now. The other readable ones are tallied."""
        chosen = counting(self.facts, self.timing.horizon, left_out)
        counts = self.standings.counts[chosen]
        left_out[Exclusion.WAITING] += int(np.count_nonzero(~counts))
        return chosen[counts]

    def waiting(self, among: Positions, zone: tzinfo) -> Waiting:
        return Waiting.of(claims_among(self.facts, among), self.standings.waits[among], self.timing, zone)
