"""Risks beside follow-up that may stop short of the horizon."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from nearcase.domain.spec import Tier, TierCutoffs
from nearcase.domain.spec.horizon import Horizon
from nearcase.evaluation.metrics.cutoffs import tier_masks
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP, hidden_groups, split_for_display
from nearcase.evaluation.metrics.intervals import Estimate, proportion
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.kernels.arrays import Bools, Floats, Ints
from nearcase.kernels.hazards import censoring_weights
from nearcase.tasks.time_to_event import CENSORED, EVENT

# Few enough that no step of a curve is one patient's date.
CURVE_STEPS = 10


@dataclass(frozen=True, eq=False)
class CensoredPredictions(Predictions):
    """An outcome is 1 for an event by the horizon, so a competing event is a 0.

    A row that was censored before then has no weight: it passes to those followed longer (Graf et al. 1999).
    Any part that is taken allows for its own censoring.
    """

    # In horizons.
    times: Floats = field(kw_only=True)
    # CENSORED, EVENT or COMPETING.
    endings: Floats = field(kw_only=True)
    # Up to the horizon, of the event and perhaps of a competing one. Shape (rows, causes).
    hazards: Floats | None = None

    @classmethod
    def of(cls, risks: Floats, times: Floats, endings: Floats, groups: Ints | None = None) -> Self:
        had_event = ((endings == EVENT) & (times <= 1)).astype(np.float64)
        return cls(risks, had_event, groups, times=times, endings=endings)

    def ignoring_censoring(self) -> Predictions:
        return Predictions(self.predicted, self.outcomes, self.groups)

    @cached_property
    def weights(self) -> Floats:
        return censoring_weights(self.times, self.endings == CENSORED, 1) / len(self)

    def mean_of_all(self, values: Floats | Bools) -> float:
        return float(values.mean())

    @cached_property
    def reaching_horizon(self) -> int:
        """The number of patients who were still followed at the horizon."""
        return self.patients_among(self.times >= 1)

    @property
    def lost(self) -> Bools:
        """The rows that were censored before the horizon. Shape (rows,)."""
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


def follow_up_evidence(rows: CensoredPredictions, cutoffs: TierCutoffs, horizon: Horizon) -> FollowUpEvidence:
    """The share of rows that were censored, and each tier's cumulative incidence curve."""
    curves = {
        tier: () if part is None else _incidence_curve(part, horizon.count)
        for tier, part in split_for_display(rows, tier_masks(rows, cutoffs)).items()
    }
    is_hidden = hidden_groups([rows.patients_among(among) for among in (rows.lost, ~rows.lost)])
    share = None if is_hidden else float(rows.lost.mean())
    return FollowUpEvidence(str(horizon), horizon.unit, share, curves)


def _incidence_curve(rows: CensoredPredictions, length: int) -> tuple[IncidencePoint, ...]:
    points = []
    for step in range(1, CURVE_STEPS + 1):
        times = (rows.times * CURVE_STEPS / step).round(9)
        if rows.patients_among(times > 1 - 1 / step) < SMALLEST_GROUP:
            break
        by_then = CensoredPredictions.of(rows.predicted, times, rows.endings, rows.groups)
        points.append(IncidencePoint(length * step / CURVE_STEPS, proportion(by_then, by_then.outcomes == 1)))
    return tuple(points)
