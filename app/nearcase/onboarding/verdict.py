"""What an upload did to a site's scores, judged on the uploaded rows."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from nearcase.domain.scores.prediction import Notice
from nearcase.evaluation.metrics.calibration import CalibrationBin, calibration_curve, observed_to_expected
from nearcase.evaluation.metrics.intervals import Estimate, Z, symmetric
from nearcase.evaluation.metrics.risk import auc, brier, squared_error_difference
from nearcase.evaluation.metrics.scored import Scored
from nearcase.evaluation.monitoring.column_comparison import ColumnComparison

# Under this many events, or rows without one, seeing no gain means little.
FEWEST_EVENTS = 10
# A calibration curve through a few dozen rows is noise unless its bins are wide.
CURVE_BINS = 5
# As a share of the Brier score. Where the model was right already, held-out rows show a slight loss.
HARMLESS_LOSS = 0.05


class Verdict(StrEnum):
    IMPROVED = "improved"
    NO_CLEAR_CHANGE = "no_clear_change"
    TOO_FEW_EVENTS = "too_few_events"


@dataclass(frozen=True)
class UploadFigures:
    """All are None for under ten patients, and the AUC where all have one outcome."""

    brier: float | None = None
    auc: float | None = None
    observed_to_expected: float | None = None
    calibration: tuple[CalibrationBin, ...] = ()


@dataclass(frozen=True)
class UploadReport:
    summary: str
    # The training rows are the reference.
    columns: tuple[ColumnComparison, ...]
    warnings: tuple[Notice, ...]
    # The rest is for two-class models. `rows` and `events` count the rows that the figures rest on.
    verdict: Verdict | None = None
    before: UploadFigures | None = None
    after: UploadFigures | None = None
    brier_change: Estimate | None = None
    rows: int | None = None
    events: int | None = None


def figures(scored: Scored, ranked: Scored) -> UploadFigures:
    """The figures of `scored`, with the AUC taken on the order in `ranked`."""
    area = auc(ranked)
    return UploadFigures(
        brier=brier(scored).value,
        auc=None if area is None else area.value,
        observed_to_expected=observed_to_expected(scored).value,
        calibration=calibration_curve(scored, CURVE_BINS),
    )


def brier_change(before: Scored, after: Scored) -> Estimate:
    """The Brier score after minus that before, so a gain is negative."""
    change = squared_error_difference(after, before)
    if has_enough_events(before):
        return change
    # The rows cannot show the cost of an outcome that hardly occurs in them, so the interval is at least
    # as wide as if the truth lay halfway between the two models, where neither is better.
    halfway = (before.predicted + after.predicted) / 2
    stakes = 2 * before.shares * (after.predicted - before.predicted)
    error = float(np.sqrt(stakes**2 @ (halfway * (1 - halfway))))
    return symmetric(change.value, max(error, (change.high - change.value) / Z))


def has_enough_events(scored: Scored) -> bool:
    return min(scored.events, len(scored) - scored.events) >= FEWEST_EVENTS


def is_clearly_worse(before: Scored, change: Estimate) -> bool:
    return change.low > HARMLESS_LOSS * brier(before).value


def verdict(scored: Scored, change: Estimate) -> Verdict:
    if change.high < 0:
        return Verdict.IMPROVED
    return Verdict.NO_CLEAR_CHANGE if has_enough_events(scored) else Verdict.TOO_FEW_EVENTS
