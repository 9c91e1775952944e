"""What held-out predictions show about a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearcase.domain.spec import TierCutoffs
from nearcase.evaluation.metrics.calibration import CalibrationBin, calibration_curve
from nearcase.evaluation.metrics.classes import ClassPerformance, one_against_rest
from nearcase.evaluation.metrics.cutoffs import (
    NetBenefit,
    OperatingPoint,
    TierTable,
    decision_curve,
    most_events_are_low,
    operating_point,
    propose_cutoffs,
    tier_table,
)
from nearcase.evaluation.metrics.disclosure import hidden_groups
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.metrics.numbers import Coverage, NumberPerformance
from nearcase.evaluation.metrics.risk import Performance, performance
from nearcase.evaluation.metrics.scored import Scored
from nearcase.evaluation.metrics.subgroups import Subgroup
from nearcase.kernels.arrays import Bools

DECISION_THRESHOLDS = 40

Figures = Performance | ClassPerformance | NumberPerformance


@dataclass(frozen=True)
class Contrast:
    """The model and another, on the same rows. A difference is the model's figure minus the other's."""

    model: Figures
    other: Figures
    # In Brier score or, for a number, mean squared error. Below 0, the model is the better.
    error_difference: Estimate
    auc_difference: Estimate | None


@dataclass(frozen=True)
class RiskEvidence:
    """On the risk that sets a tier: of the event or, with several classes, of any but the healthy one."""

    calibration: tuple[CalibrationBin, ...]
    baseline_calibration: tuple[CalibrationBin, ...]
    operating_points: tuple[OperatingPoint, ...]
    tiers: TierTable
    # Only where the spec's cut-offs leave most events in `low`.
    proposed_tiers: TierTable | None
    decision_curve: tuple[NetBenefit, ...]
    baseline_decision_curve: tuple[NetBenefit, ...]


@dataclass(frozen=True)
class ClassEvidence:
    """One class against the rest."""

    name: str
    # None where the class is hidden.
    figures: Performance | None
    baseline: Performance | None
    calibration: tuple[CalibrationBin, ...]


@dataclass(frozen=True)
class NumberEvidence:
    coverage: Coverage
    agreement: tuple[CalibrationBin, ...]
    baseline_agreement: tuple[CalibrationBin, ...]


@dataclass(frozen=True)
class SiteEvidence:
    site: str
    # None where the site is hidden, or the other sites are too few to train on.
    contrast: Contrast | None


@dataclass(frozen=True)
class Validation:
    method: str
    # The model against logistic regression or, for a number, linear regression.
    overall: Contrast
    baseline: str
    subgroups: tuple[Subgroup[Figures], ...]
    sites: tuple[SiteEvidence, ...]
    risk: RiskEvidence | None
    classes: tuple[ClassEvidence, ...]
    number: NumberEvidence | None
    # Against the same recipe trained on complete rows alone, judged on complete rows.
    dropping_incomplete_rows: Contrast | None
    without_pruning: Contrast | None


@dataclass(frozen=True, eq=False)
class Youden:
    threshold: float
    # By the threshold that each row's own fold chose, so that no row is judged by one that it helped to set.
    flagged: Bools


def risk_evidence(
    risks: Scored, baseline: Scored, cutoffs: TierCutoffs, youden: Youden | None
) -> RiskEvidence:
    points = [
        operating_point("medium or high", cutoffs.low_below, risks, risks.predicted >= cutoffs.low_below),
        operating_point("high", cutoffs.high_above, risks, risks.predicted > cutoffs.high_above),
    ]
    if youden:
        points.append(operating_point("Youden's threshold", youden.threshold, risks, youden.flagged))
    highest = float(np.clip(np.round(np.quantile(risks.predicted, 0.98), 1), 0.1, 0.8))
    thresholds = np.linspace(0, highest, DECISION_THRESHOLDS + 1)[1:].round(4).tolist()
    needs_others = most_events_are_low(risks, cutoffs)
    return RiskEvidence(
        calibration=calibration_curve(risks),
        baseline_calibration=calibration_curve(baseline),
        operating_points=tuple(points),
        tiers=tier_table(risks, cutoffs),
        proposed_tiers=tier_table(risks, propose_cutoffs(risks)) if needs_others else None,
        decision_curve=decision_curve(risks, thresholds),
        baseline_decision_curve=decision_curve(baseline, thresholds),
    )


def class_evidence(classes: Sequence[str], scored: Scored, baseline: Scored) -> tuple[ClassEvidence, ...]:
    hidden = hidden_groups([scored.take(scored.outcomes == each).patients for each in range(len(classes))])

    def judge(position: int, name: str) -> ClassEvidence:
        if position in hidden:
            return ClassEvidence(name, None, None, ())
        ours, theirs = one_against_rest(scored, position), one_against_rest(baseline, position)
        return ClassEvidence(name, performance(ours), performance(theirs), calibration_curve(ours))

    return tuple(judge(position, name) for position, name in enumerate(classes))
