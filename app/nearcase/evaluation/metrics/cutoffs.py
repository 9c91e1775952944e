"""What happens when a risk is turned into a decision."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context

import numpy as np

from nearcase.domain.spec import Tier, TierCutoffs
from nearcase.evaluation.metrics.disclosure import hidden_groups, is_small
from nearcase.evaluation.metrics.intervals import Estimate, share_of, within_unit
from nearcase.evaluation.metrics.scored import Scored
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
class NetBenefit:
    threshold: float
    model: float
    treat_all: float


def operating_point(name: str, threshold: float, scored: Scored, flagged: Bools) -> OperatingPoint:
    """What flagging these rows would decide. The rows must have both outcomes."""
    if is_small(scored.take(flagged).patients) or is_small(scored.take(~flagged).patients):
        return OperatingPoint(name, threshold, None)
    is_event = scored.outcomes == 1
    decisions = Decisions(
        flagged_share=scored.mean_of_all(flagged),
        sensitivity=share_of(scored, flagged, is_event),
        specificity=share_of(scored, ~flagged, ~is_event),
        ppv=share_of(scored, is_event, flagged) if scored.mean(flagged) else None,
        npv=share_of(scored, ~is_event, ~flagged) if scored.mean(~flagged) else None,
        f1=_f1(scored, flagged),
    )
    return OperatingPoint(name, threshold, decisions)


def _f1(scored: Scored, flagged: Bools) -> Estimate:
    found, either = 2 * scored.outcomes * flagged, scored.outcomes + flagged
    f1 = scored.mean(found) / scored.mean(either)
    error = scored.standard_error(scored.shares * (found - f1 * either) / scored.mean(either))
    return within_unit(f1, error, scored.events)


def youden_threshold(scored: Scored) -> float | None:
    """The risk at and above which sensitivity plus specificity is greatest. None without both outcomes."""
    if scored.events in (0, len(scored)):
        return None
    negated, ranks = np.unique(-scored.predicted, return_inverse=True)
    events, others = (np.bincount(ranks, each).cumsum() for each in (scored.outcomes, 1 - scored.outcomes))
    return float(-negated[np.argmax(events / events[-1] - others / others[-1])])


def tier_table(scored: Scored, cutoffs: TierCutoffs) -> TierTable:
    tier_of_row = np.array([cutoffs.tier_of(risk) for risk in scored.predicted])
    members = {tier: tier_of_row == tier for tier in Tier}
    hidden = hidden_groups([scored.take(among).patients for among in members.values()])
    tiers = {
        tier: None if position in hidden else _tier_figures(scored, among)
        for position, (tier, among) in enumerate(members.items())
    }
    return TierTable(cutoffs, tiers)


def _tier_figures(scored: Scored, among: Bools) -> TierFigures:
    rows = scored.take(among)
    return TierFigures(
        count=int(among.sum()),
        events=rows.events,
        share_of_patients=scored.mean_of_all(among),
        share_of_events=scored.mean(scored.outcomes * among) / scored.mean(scored.outcomes),
        event_rate=share_of(rows, rows.outcomes == 1) if among.any() else None,
    )


def propose_cutoffs(scored: Scored) -> TierCutoffs:
    """Cut-offs that leave one event in ten `low`, and make the riskiest tenth of patients `high`."""
    low = np.quantile(scored.predicted[scored.outcomes == 1], 1 - PROPOSED_RECALL, method="inverted_cdf")
    high = np.quantile(
        scored.predicted, 1 - PROPOSED_HIGH_SHARE, weights=scored.shares, method="inverted_cdf"
    )
    return TierCutoffs(*sorted(_rounded_down(float(cutoff)) for cutoff in (low, high)))


def _rounded_down(risk: float) -> float:
    return float(Context(prec=2, rounding=ROUND_FLOOR).create_decimal(repr(risk)))


def decision_curve(scored: Scored, thresholds: Sequence[float]) -> tuple[NetBenefit, ...]:
    """Net benefit (Vickers and Elkin 2006) at rising thresholds."""

    def at(threshold: float) -> NetBenefit:
        def benefit(treated: Scored) -> float:
            return (treated.mean(treated.outcomes) - threshold) / (1 - threshold) if treated else 0.0

        flagged = scored.predicted >= threshold
        return NetBenefit(
            threshold, scored.mean_of_all(flagged) * benefit(scored.take(flagged)), benefit(scored)
        )

    return tuple(map(at, _apart(scored, thresholds)))


def _apart(scored: Scored, thresholds: Sequence[float]) -> Iterator[float]:
    """The thresholds with no small group between them, whose outcomes a step in the curve would show."""
    last = 0.0
    for threshold in thresholds:
        above = scored.predicted >= threshold
        between = ~above & (scored.predicted >= last)
        if not (is_small(scored.take(between).patients) or is_small(scored.take(above).patients)):
            last = threshold
            yield threshold
