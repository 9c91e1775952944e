"""Risks beside follow-up that may stop short of the horizon."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from nearcase.domain.spec import Tier, TierCutoffs
from nearcase.domain.spec.horizon import Horizon
from nearcase.evaluation.metrics.cutoffs import tier_masks
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP, hidden_among, split_for_display
from nearcase.evaluation.metrics.intervals import Estimate, logit_interval, proportion
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.kernels.arrays import Bools, Floats, Ints
from nearcase.kernels.hazards import censoring_weights
from nearcase.tasks.time_to_event import CENSORED, COMPETING, EVENT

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
    strata: Ints | None = None

    @classmethod
    def of(cls, risks: Floats, times: Floats, endings: Floats, groups: Ints | None = None) -> Self:
        had_event = ((endings == EVENT) & (times <= 1)).astype(np.float64)
        return cls(risks, had_event, groups, times=times, endings=endings)

    def ignoring_censoring(self) -> Predictions:
        return Predictions(self.predicted, self.outcomes, self.groups)

    def stratified(self, strata: Ints) -> Self:
        return replace(self, strata=strata)

    @cached_property
    def weights(self) -> Floats:
        weights = np.empty(len(self))
        for rows in [slice(None)] if self.strata is None else np.unique(self.strata)[:, None] == self.strata:
            weights[rows] = censoring_weights(self.times[rows], self.endings[rows] == CENSORED, 1)
        return weights / len(self)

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
    concordance: Estimate | None = None
    baseline_concordance: Estimate | None = None


def follow_up_evidence(
    rows: CensoredPredictions, baseline: CensoredPredictions, cutoffs: TierCutoffs, horizon: Horizon
) -> FollowUpEvidence:
    """The share that was censored, each tier's cumulative incidence, and both models' concordance."""
    curves = {
        tier: () if part is None else _incidence_curve(part, horizon.count)
        for tier, part in split_for_display(rows, tier_masks(rows, cutoffs)).items()
    }
    is_hidden = hidden_among(rows, [rows.patients_among(among) for among in (rows.lost, ~rows.lost)])
    share = None if is_hidden else float(rows.lost.mean())
    return FollowUpEvidence(
        str(horizon), horizon.unit, share, curves, concordance(rows), concordance(baseline)
    )


def concordance(rows: CensoredPredictions) -> Estimate | None:
    """Harrell's C up to the horizon: how often an event's row had a higher risk than one that outlasted it.

    One with a competing event outlasts them all, since it never has the event (Wolbers et al. 2009).
    """
    is_event = rows.outcomes == 1
    # One that is censored at an event's time outlasts it, and another event at that time does not.
    ends = np.where(is_event, rows.times, np.nextafter(rows.times, np.inf))
    pairs, concordant = _pairs(np.where(rows.endings == COMPETING, np.inf, ends), rows.predicted, is_event)
    if not pairs.any():
        return None
    value = float(concordant.sum() / pairs.sum())
    error = rows.standard_error(2 * (concordant - value * pairs) / pairs.sum())
    return logit_interval(value, error, rows.events)


def _pairs(ends: Floats, risks: Floats, is_event: Bools) -> tuple[Floats, Floats]:
    """For each row, the comparable pairs that it is in, and those in the right order. A tie counts as half.

    The ranks of a pair's ends first differ in one bit, so a pass for each bit counts every pair once.
    """
    end_ranks, risk_ranks = (np.unique(each, return_inverse=True)[1] for each in (ends, risks))
    pairs, concordant = np.zeros(len(ends)), np.zeros(len(ends))
    for bit in range(int(end_ranks.max()).bit_length()):
        starts, is_later = (end_ranks >> bit + 1) * len(ends), end_ranks >> bit & 1 == 1
        keys, is_earlier = starts + risk_ranks, is_event & ~is_later
        for own, others in (is_earlier, is_later), (is_later, is_earlier):
            ordered = np.sort(keys[others])
            first, last = ordered.searchsorted([starts[own], starts[own] + len(ends)])
            middle = (ordered.searchsorted(keys[own]) + ordered.searchsorted(keys[own], "right")) / 2
            pairs[own] += last - first
            concordant[own] += middle - first if own is is_earlier else last - middle
    return pairs, concordant


def _incidence_curve(rows: CensoredPredictions, length: int) -> tuple[IncidencePoint, ...]:
    points = []
    for step in range(1, CURVE_STEPS + 1):
        times = (rows.times * CURVE_STEPS / step).round(9)
        if rows.patients_among(times > 1 - 1 / step) < SMALLEST_GROUP:
            break
        by_then = CensoredPredictions.of(rows.predicted, times, rows.endings, rows.groups)
        points.append(IncidencePoint(length * step / CURVE_STEPS, proportion(by_then, by_then.outcomes == 1)))
    return tuple(points)
