"""How good probabilities of an event, or of classes, are. A figure that the rows cannot give is None."""

from dataclasses import dataclass, replace
from math import hypot, sqrt

import numpy as np

from nearcase.evaluation.metrics.calibration import (
    calibration_intercept,
    calibration_slope,
    observed_to_expected,
)
from nearcase.evaluation.metrics.intervals import (
    Estimate,
    Signal,
    mean_and_error,
    positive,
    share_of,
    symmetric,
    within_unit,
)
from nearcase.evaluation.metrics.scored import Scored
from nearcase.kernels.arrays import Floats

# On a large table, observed over expected can differ from 1 for certain, and still by too little to matter.
USUAL_LEVELS = (0.9, 1.1)
FEWEST_FOR_A_SPREAD = 10


class JudgedByBrier:
    """The headline figures of probabilities."""

    auc: Estimate | None
    brier: Estimate

    @property
    def error(self) -> tuple[str, str]:
        return "the Brier score", f"{self.brier.value:.4f}"

    @property
    def signal(self) -> Signal:
        return Signal("AUC", self.auc, chance=0.5, weak_below=0.7)


@dataclass(frozen=True)
class Performance(JudgedByBrier):
    count: int
    events: int
    auc: Estimate | None
    brier: Estimate
    observed_to_expected: Estimate
    calibration_slope: Estimate | None
    calibration_intercept: Estimate | None

    @property
    def level_fault(self) -> str | None:
        """What is clearly wrong with the mean prediction, if anything."""
        ratio = self.observed_to_expected
        if not ratio.excludes(1) or USUAL_LEVELS[0] <= ratio.value <= USUAL_LEVELS[1]:
            return None
        side = "low" if ratio.value > 1 else "high"
        return f"risks are too {side}: observed over expected is {ratio.value:.2f}, where 1 is right"


def performance(scored: Scored) -> Performance:
    """Every headline figure, for one row or more."""
    return Performance(
        count=len(scored),
        events=scored.events,
        auc=auc(scored),
        brier=brier(scored),
        observed_to_expected=observed_to_expected(scored),
        calibration_slope=calibration_slope(scored),
        calibration_intercept=calibration_intercept(scored),
    )


def brier(scored: Scored) -> Estimate:
    return within_unit(*mean_and_error(scored, squared_errors(scored)), scored.patients)


def squared_errors(scored: Scored) -> Floats:
    if scored.predicted.ndim == 1:
        return (scored.predicted - scored.outcomes) ** 2
    truth = np.eye(scored.predicted.shape[1])[scored.outcomes.astype(np.intp)]
    errors: Floats = ((scored.predicted - truth) ** 2).sum(axis=1)
    return errors


def squared_error_difference(first: Scored, second: Scored) -> Estimate:
    """The first's Brier score, or mean squared error, minus the second's on the same rows."""
    return symmetric(*mean_and_error(first, squared_errors(first) - squared_errors(second)))


def auc(scored: Scored) -> Estimate | None:
    """The AUC, with DeLong's (1988) variance summed by patient as in Obuchowski (1997)."""
    rarer = _rarer(scored)
    if rarer == 0:
        return None
    area, influences = area_and_influences(scored)
    return within_unit(area, max(scored.standard_error(influences), _least_error(scored, area)), rarer)


def _least_error(scored: Scored, area: float) -> float:
    """The AUC's usual standard error where an outcome has too few patients to show their spread, or else 0.

    It is Hanley and McNeil's (1982), with the mean of the two counts in its numerator.
    """
    is_known, is_event = scored.shares > 0, scored.outcomes == 1
    events, others = (scored.patients_among(is_known & each) for each in (is_event, ~is_event))
    if min(events, others) >= FEWEST_FOR_A_SPREAD:
        return 0.0
    shape = 1 + ((events + others) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    return sqrt(area * (1 - area) * shape / (events * others))


def auc_difference(first: Scored, second: Scored) -> Estimate | None:
    """The first's AUC minus the second's on the same rows."""
    if _rarer(first) == 0:
        return None
    first_area, first_influences = area_and_influences(first)
    second_area, second_influences = area_and_influences(second)
    return symmetric(first_area - second_area, first.standard_error(first_influences - second_influences))


def _rarer(scored: Scored) -> int:
    """The number of rows with the rarer outcome, among those whose outcome is known."""
    return min(scored.events, int(np.count_nonzero(scored.shares)) - scored.events)


def area_and_influences(scored: Scored) -> tuple[float, Floats]:
    """The AUC of rows with both outcomes, and how far each row moves it."""
    is_event = scored.outcomes == 1
    _, ranks = np.unique(scored.predicted, return_inverse=True)
    events, others = scored.events, len(scored) - scored.events
    # Each row's share of its own class, which differs between rows only where censoring is allowed for.
    shares = scored.shares / np.where(is_event, scored.mean(is_event), scored.mean(~is_event))
    events_at, others_at = np.bincount(ranks, shares * is_event), np.bincount(ranks, shares * ~is_event)
    # The share of the other class that each row is rightly ordered against. A tie counts as half.
    others_below = np.cumsum(others_at) - others_at / 2
    events_above = 1 - (np.cumsum(events_at) - events_at / 2)
    placements = np.where(is_event, others_below[ranks], events_above[ranks])
    area = round(float(shares * is_event @ placements), 14)
    scales = [np.sqrt(count / max(count - 1, 1)) for count in (events, others)]
    return area, (placements - area) * shares * np.where(is_event, *scales)


@dataclass(frozen=True)
class ClassPerformance(JudgedByBrier):
    count: int
    # The mean over classes of the AUC of that class against the rest.
    auc: Estimate | None
    # Summed over classes, so it runs from 0 to 2.
    brier: Estimate
    accuracy: Estimate

    @property
    def level_fault(self) -> str | None:
        """None, since each class has a level of its own."""
        return None


def class_performance(scored: Scored) -> ClassPerformance:
    return ClassPerformance(
        count=len(scored),
        auc=_mean_auc(scored),
        brier=positive(*mean_and_error(scored, squared_errors(scored))),
        accuracy=share_of(scored, scored.predicted.argmax(axis=1) == scored.outcomes),
    )


def one_against_rest(scored: Scored, position: int) -> Scored:
    outcomes = (scored.outcomes == position).astype(np.float64)
    return replace(scored, predicted=scored.predicted[:, position], outcomes=outcomes)


def any_class_but(scored: Scored, position: int) -> Scored:
    healthy = one_against_rest(scored, position)
    return replace(healthy, predicted=1 - healthy.predicted, outcomes=1 - healthy.outcomes)


def _mean_auc(scored: Scored) -> Estimate | None:
    present, counts = np.unique(scored.outcomes.astype(np.intp), return_counts=True)
    if len(present) < 2:
        return None
    classes = [one_against_rest(scored, position) for position in present]
    areas, influences = zip(*map(area_and_influences, classes), strict=True)
    least = hypot(*map(_least_error, classes, areas)) / len(classes)
    error = max(scored.standard_error(np.mean(influences, axis=0)), least)
    return within_unit(float(np.mean(areas)), error, int(counts.min()))
