"""Risks beside follow-up that may stop short of the horizon."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from nearcase.domain.spec import Tier, TierCutoffs
from nearcase.domain.spec.horizon import Horizon
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP, hidden_groups
from nearcase.evaluation.metrics.intervals import Estimate, share_of
from nearcase.evaluation.metrics.scored import Scored, Selection, positions_of
from nearcase.kernels.arrays import Bools, Floats, Ints
from nearcase.kernels.hazards import censoring_weights
from nearcase.tasks.time_to_event import CENSORED, EVENT

# Few enough that no step of a curve is one patient's date.
CURVE_STEPS = 10


@dataclass(frozen=True, eq=False)
class FollowedUp(Scored):
    """An outcome is 1 for an event by the horizon, so a competing event is a 0.

    A row that was censored before then has no share: it passes to those followed longer (Graf et al. 1999).
    Any part that is taken allows for its own censoring.
    """

    # In horizons.
    times: Floats = field(kw_only=True)
    endings: Floats = field(kw_only=True)

    @classmethod
    def of(cls, risks: Floats, times: Floats, endings: Floats, groups: Ints | None = None) -> Self:
        had_event = ((endings == EVENT) & (times <= 1)).astype(np.float64)
        return cls(risks, had_event, groups, times=times, endings=endings)

    def take(self, selection: Selection) -> Self:
        selection = positions_of(selection)
        groups = None if self.groups is None else self.groups[selection]
        return self.of(self.predicted[selection], self.times[selection], self.endings[selection], groups)

    @cached_property
    def shares(self) -> Floats:
        return censoring_weights(self.times, self.endings == CENSORED, 1) / len(self)

    def mean_of_all(self, values: Floats | Bools) -> float:
        return float(values.mean())

    @property
    def lost(self) -> Bools:
        """The rows that were censored before the horizon."""
        return np.asarray((self.endings == CENSORED) & (self.times < 1))


@dataclass(frozen=True)
class IncidencePoint:
    time: float
    # One minus Kaplan-Meier or, with a competing event, the Aalen-Johansen estimate.
    risk: Estimate


@dataclass(frozen=True)
class FollowUpEvidence:
    horizon: str
    time_unit: str
    # The share of rows that were censored before the horizon. None where it would single out under ten.
    censored_share: float | None
    # Each stops where under ten patients are still followed, and is empty where the tier is hidden.
    curves: dict[Tier, tuple[IncidencePoint, ...]]


def follow_up_evidence(scored: FollowedUp, cutoffs: TierCutoffs, horizon: Horizon) -> FollowUpEvidence:
    tier_of_row = np.array([cutoffs.tier_of(risk) for risk in scored.predicted])
    tiers = {tier: scored.take(tier_of_row == tier) for tier in Tier}
    hidden = hidden_groups([rows.patients for rows in tiers.values()])
    curves = {
        tier: () if position in hidden else _curve(rows, horizon.count)
        for position, (tier, rows) in enumerate(tiers.items())
    }
    is_hidden = hidden_groups([scored.take(among).patients for among in (scored.lost, ~scored.lost)])
    share = None if is_hidden else float(scored.lost.mean())
    return FollowUpEvidence(str(horizon), horizon.unit, share, curves)


def _curve(scored: FollowedUp, length: int) -> tuple[IncidencePoint, ...]:
    points = []
    for step in range(1, CURVE_STEPS + 1):
        by_then = scored.of(
            scored.predicted, (scored.times * CURVE_STEPS / step).round(9), scored.endings, scored.groups
        )
        if by_then.take(by_then.times > 1 - 1 / step).patients < SMALLEST_GROUP:
            break
        points.append(IncidencePoint(length * step / CURVE_STEPS, share_of(by_then, by_then.outcomes == 1)))
    return tuple(points)
