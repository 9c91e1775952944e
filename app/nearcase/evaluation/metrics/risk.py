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
    Discrimination,
    Estimate,
    log_interval,
    logit_interval,
    mean_and_error,
    proportion,
    wald_interval,
)
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.kernels.arrays import Floats

# On a large table, observed over expected can differ from 1 for certain, and still by too little to matter.
USUAL_LEVELS = (0.9, 1.1)
FEWEST_FOR_A_SPREAD = 10


class ProbabilityFigures:
    """The headline figures of probabilities."""

    auc: Estimate | None
    brier: Estimate

    @property
    def error(self) -> tuple[str, str]:
        return "the Brier score", f"{self.brier.value:.4f}"

    @property
    def discrimination(self) -> Discrimination:
        return Discrimination("AUC", self.auc, chance=0.5, weak_below=0.7)


@dataclass(frozen=True)
class Performance(ProbabilityFigures):
    count: int
    events: int
    auc: Estimate | None
    brier: Estimate
    observed_to_expected: Estimate
    calibration_slope: Estimate | None
    calibration_intercept: Estimate | None

    @property
    def level_miscalibration(self) -> str | None:
        """What is clearly wrong with the mean prediction, if anything."""
        ratio = self.observed_to_expected
        if not ratio.excludes(1) or USUAL_LEVELS[0] <= ratio.value <= USUAL_LEVELS[1]:
            return None
        side = "low" if ratio.value > 1 else "high"
        return f"risks are too {side}: observed over expected is {ratio.value:.2f}, where 1 is right"


def performance(predictions: Predictions) -> Performance:
    """Every headline figure, for one row or more."""
    return Performance(
        count=len(predictions),
        events=predictions.events,
        auc=auc(predictions),
        brier=brier(predictions),
        observed_to_expected=observed_to_expected(predictions),
        calibration_slope=calibration_slope(predictions),
        calibration_intercept=calibration_intercept(predictions),
    )


def brier(predictions: Predictions) -> Estimate:
    """The Brier score of risks."""
    return logit_interval(*mean_and_error(predictions, squared_errors(predictions)), predictions.patients)


def squared_errors(predictions: Predictions) -> Floats:
    """Each row's squared error, summed over any classes. Shape (rows,)."""
    if predictions.predicted.ndim == 1:
        return (predictions.predicted - predictions.outcomes) ** 2
    truth = np.eye(predictions.predicted.shape[1])[predictions.outcomes.astype(np.intp)]
    errors: Floats = ((predictions.predicted - truth) ** 2).sum(axis=1)
    return errors


def squared_error_difference(first: Predictions, second: Predictions) -> Estimate:
    """The first's Brier score, or mean squared error, minus the second's on the same rows."""
    return wald_interval(*mean_and_error(first, squared_errors(first) - squared_errors(second)))


def auc(predictions: Predictions) -> Estimate | None:
    """The AUC, with DeLong's (1988) variance summed by patient as in Obuchowski (1997)."""
    rarer = _rarer(predictions)
    if rarer == 0:
        return None
    area, influences = _auc_and_influences(predictions)
    error = max(predictions.standard_error(influences), _least_error(predictions, area))
    return logit_interval(area, error, rarer)


def _least_error(predictions: Predictions, area: float) -> float:
    """The AUC's usual standard error where an outcome has too few patients to show their spread, or else 0.

    It is Hanley and McNeil's (1982), with the mean of the two counts in its numerator.
    """
    is_known, is_event = predictions.weights > 0, predictions.outcomes == 1
    events, others = (predictions.patients_among(is_known & each) for each in (is_event, ~is_event))
    if min(events, others) >= FEWEST_FOR_A_SPREAD:
        return 0.0
    shape = 1 + ((events + others) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
    return sqrt(area * (1 - area) * shape / (events * others))


def auc_difference(first: Predictions, second: Predictions) -> Estimate | None:
    """The first's AUC minus the second's on the same rows."""
    if _rarer(first) == 0:
        return None
    first_area, first_influences = _auc_and_influences(first)
    second_area, second_influences = _auc_and_influences(second)
    return wald_interval(first_area - second_area, first.standard_error(first_influences - second_influences))


def _rarer(predictions: Predictions) -> int:
    """The number of rows with the rarer outcome, among those whose outcome is known."""
    return min(predictions.events, int(np.count_nonzero(predictions.weights)) - predictions.events)


def _auc_and_influences(predictions: Predictions) -> tuple[float, Floats]:
    """The AUC of rows with both outcomes, and how far each row moves it."""
    is_event = predictions.outcomes == 1
    _, ranks = np.unique(predictions.predicted, return_inverse=True)
    events, others = predictions.events, len(predictions) - predictions.events
    # Each row's share of its own class, which differs between rows only where censoring is allowed for.
    class_weights = np.where(is_event, predictions.mean(is_event), predictions.mean(~is_event))
    weights = predictions.weights / class_weights
    events_at, others_at = np.bincount(ranks, weights * is_event), np.bincount(ranks, weights * ~is_event)
    # The share of the other class that each row is rightly ordered against. A tie counts as half.
    others_below = np.cumsum(others_at) - others_at / 2
    events_above = 1 - (np.cumsum(events_at) - events_at / 2)
    placements = np.where(is_event, others_below[ranks], events_above[ranks])
    area = round(float(weights * is_event @ placements), 14)
    scales = [np.sqrt(count / max(count - 1, 1)) for count in (events, others)]
    return area, (placements - area) * weights * np.where(is_event, *scales)


@dataclass(frozen=True)
class ClassPerformance(ProbabilityFigures):
    count: int
    # The mean over classes of the AUC of that class against the rest.
    auc: Estimate | None
    # Summed over classes, so it runs from 0 to 2.
    brier: Estimate
    accuracy: Estimate

    @property
    def level_miscalibration(self) -> str | None:
        """None, since each class has a level of its own."""
        return None


def class_performance(predictions: Predictions) -> ClassPerformance:
    """Every headline figure of several classes, for one row or more."""
    return ClassPerformance(
        count=len(predictions),
        auc=_mean_auc(predictions),
        brier=log_interval(*mean_and_error(predictions, squared_errors(predictions))),
        accuracy=proportion(predictions, predictions.predicted.argmax(axis=1) == predictions.outcomes),
    )


def one_vs_rest(predictions: Predictions, position: int) -> Predictions:
    """The probabilities of the class at this position, as risks with outcomes of 0 and 1."""
    outcomes = (predictions.outcomes == position).astype(np.float64)
    return replace(predictions, predicted=predictions.predicted[:, position], outcomes=outcomes)


def any_class_but(predictions: Predictions, position: int) -> Predictions:
    """The risks of being in any other class, with outcomes of 0 and 1."""
    healthy = one_vs_rest(predictions, position)
    return replace(healthy, predicted=1 - healthy.predicted, outcomes=1 - healthy.outcomes)


def _mean_auc(predictions: Predictions) -> Estimate | None:
    present, counts = np.unique(predictions.outcomes.astype(np.intp), return_counts=True)
    if len(present) < 2:
        return None
    classes = [one_vs_rest(predictions, position) for position in present]
    areas, influences = zip(*map(_auc_and_influences, classes), strict=True)
    least = hypot(*map(_least_error, classes, areas)) / len(classes)
    error = max(predictions.standard_error(np.mean(influences, axis=0)), least)
    return logit_interval(float(np.mean(areas)), error, int(counts.min()))
