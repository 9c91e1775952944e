"""What became of the patients in each tier, for a site that may have few outcomes, or no event at all."""

from dataclasses import dataclass

import numpy as np

from nearcase.domain.spec import Tier, TierCutoffs
from nearcase.evaluation.metrics.disclosure import hidden_groups
from nearcase.evaluation.metrics.scored import Scored


@dataclass(frozen=True)
class TierOutcomes:
    cases: int
    events: int


def outcomes_by_tier(risks: Scored, cutoffs: TierCutoffs) -> dict[Tier, TierOutcomes | None]:
    """None for a tier that is hidden."""
    tier_of_row = np.array([cutoffs.tier_of(risk) for risk in risks.predicted])
    members = {tier: risks.take(tier_of_row == tier) for tier in Tier}
    hidden = hidden_groups([rows.patients for rows in members.values()])
    return {
        tier: None if position in hidden else TierOutcomes(len(rows), rows.events)
        for position, (tier, rows) in enumerate(members.items())
    }
