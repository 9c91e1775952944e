"""What happens when a risk is turned into a decision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context

import numpy as np

from nearcase.domain.spec import Tier, TierCutoffs
from nearcase.evaluation.metrics.disclosure import hidden_among, is_small, split_for_display
from nearcase.evaluation.metrics.intervals import Estimate, logit_interval, proportion
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.kernels.arrays import Bools

PROPOSED_RECALL = 0.9
PROPOSED_HIGH_SHARE = 0.1


@dataclass(frozen=True)
class Decisions:
    flagged_share: float
    sensitivity: Estimate
    specificity: Estimate
    ppv: Estimate | None
    npv: Estimate | None
    f1: Estimate


@dataclass(frozen=True)
class OperatingPoint:
    name: str
    threshold: float
    # None where under ten patients fall on one side.
    decisions: Decisions | None


@dataclass(frozen=True)
class TierFigures:
    count: int
    events: int
    share_of_patients: float
    share_of_events: float
    event_rate: Estimate | None


@dataclass(frozen=True)
class TierTable:
    cutoffs: TierCutoffs
    # None where the tier is hidden.
    tiers: dict[Tier, TierFigures | None]


@dataclass(frozen=True)
class TierOutcomes:
    cases: int
    events: int


@dataclass(frozen=True)
class NetBenefit:
    threshold: float
    model: float
    treat_all: float


def operating_point(
    name: str, threshold: float, risks: Predictions, flagged: Bools, tiers: TierCutoffs | None = None
) -> OperatingPoint:
    """What flagging these rows would decide. The rows must have both outcomes.

    At a cut-off of the `tiers`, its figures are those of the table of tiers.
    """
    if hidden_among(risks, [risks.patients_among(flagged), risks.patients_among(~flagged)]):
        return OperatingPoint(name, threshold, None)
    risks = _by_tier(risks, tiers) if tiers else risks.stratified(flagged.astype(np.int64))
    is_event = risks.outcomes == 1
    decisions = Decisions(
        flagged_share=risks.mean_of_all(flagged),
        sensitivity=proportion(risks, flagged, is_event),
        specificity=proportion(risks, ~flagged, ~is_event),
        ppv=proportion(risks, is_event, flagged) if risks.mean(flagged) else None,
        npv=proportion(risks, ~is_event, ~flagged) if risks.mean(~flagged) else None,
        f1=_f1(risks, flagged),
    )
    return OperatingPoint(name, threshold, decisions)


def _f1(risks: Predictions, flagged: Bools) -> Estimate:
    found, either = 2 * risks.outcomes * flagged, risks.outcomes + flagged
    f1 = risks.mean(found) / risks.mean(either)
    error = risks.standard_error(risks.weights * (found - f1 * either) / risks.mean(either))
    return logit_interval(f1, error, risks.events)


def youden_threshold(risks: Predictions) -> float | None:
    """The risk at and above which sensitivity plus specificity is greatest. None without both outcomes."""
    if risks.events in (0, len(risks)):
        return None
    negated, ranks = np.unique(-risks.predicted, return_inverse=True)
    events, others = (np.bincount(ranks, each).cumsum() for each in (risks.outcomes, 1 - risks.outcomes))
    return float(-negated[np.argmax(events / events[-1] - others / others[-1])])


def tier_masks(risks: Predictions, cutoffs: TierCutoffs) -> dict[Tier, Bools]:
    """The rows in each tier, as masks of shape (rows,)."""
    tier_of_row = np.array([cutoffs.tier_of(risk) for risk in risks.predicted])
    return {tier: tier_of_row == tier for tier in Tier}


def _by_tier(risks: Predictions, cutoffs: TierCutoffs) -> Predictions:
    return risks.stratified(np.array(list(tier_masks(risks, cutoffs).values())).argmax(axis=0))


def outcomes_by_tier(risks: Predictions, cutoffs: TierCutoffs) -> dict[Tier, TierOutcomes | None]:
    """Each tier's counts, or None where it is hidden. The rows need not have any event."""
    return {
        tier: None if rows is None else TierOutcomes(len(rows), rows.events)
        for tier, rows in split_for_display(risks, tier_masks(risks, cutoffs)).items()
    }


def tier_table(risks: Predictions, cutoffs: TierCutoffs) -> TierTable:
    """Each tier's size and event rate. The rows must have an event."""
    risks, masks = _by_tier(risks, cutoffs), tier_masks(risks, cutoffs)
    tiers = {
        tier: None if rows is None else _tier_figures(risks, rows, masks[tier])
        for tier, rows in split_for_display(risks, masks).items()
    }
    return TierTable(cutoffs, tiers)


def _tier_figures(risks: Predictions, rows: Predictions, among: Bools) -> TierFigures:
    return TierFigures(
        count=len(rows),
        events=rows.events,
        share_of_patients=risks.mean_of_all(among),
        share_of_events=risks.mean(risks.outcomes * among) / risks.mean(risks.outcomes),
        event_rate=proportion(rows, rows.outcomes == 1) if rows else None,
    )


def propose_cutoffs(risks: Predictions) -> TierCutoffs:
    """Cut-offs that leave one event in ten `low`, and make the riskiest tenth of patients `high`."""
    low = np.quantile(risks.predicted[risks.outcomes == 1], 1 - PROPOSED_RECALL, method="inverted_cdf")
    high = np.quantile(risks.predicted, 1 - PROPOSED_HIGH_SHARE, weights=risks.weights, method="inverted_cdf")
    return TierCutoffs(*sorted(_rounded_down(float(cutoff)) for cutoff in (low, high)))


def _rounded_down(risk: float) -> float:
    return float(Context(prec=2, rounding=ROUND_FLOOR).create_decimal(repr(risk)))


def decision_curve(risks: Predictions, thresholds: Sequence[float]) -> tuple[NetBenefit, ...]:
    """Net benefit (Vickers and Elkin 2006) at rising thresholds."""

    def at(threshold: float) -> NetBenefit:
        def benefit(treated: Predictions) -> float:
            return (treated.mean(treated.outcomes) - threshold) / (1 - threshold) if treated else 0.0

        flagged = risks.predicted >= threshold
        return NetBenefit(
            threshold, risks.mean_of_all(flagged) * benefit(risks.take(flagged)), benefit(risks)
        )

    return tuple(map(at, _apart(risks, thresholds)))


def _apart(risks: Predictions, thresholds: Sequence[float]) -> Iterator[float]:
    """The thresholds with no small group between them, whose outcomes a step in the curve would show."""
    last = 0.0
    for threshold in thresholds:
        above = risks.predicted >= threshold
        between = ~above & (risks.predicted >= last)
        if not (is_small(risks.patients_among(between)) or is_small(risks.patients_among(above))):
            last = threshold
            yield threshold
