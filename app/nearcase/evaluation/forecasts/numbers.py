"""Forecasts of a number. The columns are the estimate, and the low and high end of its interval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import Problem
from nearcase.domain.scores.prediction import Prediction
from nearcase.domain.spec.units import convert
from nearcase.evaluation.forecasts.base import (
    STANDARD_ERRORS,
    Forecasts,
    Outline,
    Reversal,
    is_off,
    wrong_slope,
)
from nearcase.evaluation.forecasts.reversal import log_odds_of_mirror
from nearcase.evaluation.metrics.calibration import CalibrationBin
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.intervals import Estimate, mean_and_error, share_of
from nearcase.evaluation.metrics.numbers import NumberPerformance, agreement_curve, number_performance
from nearcase.evaluation.metrics.risk import auc
from nearcase.evaluation.metrics.scored import Scored
from nearcase.evaluation.monitoring.unit_shift import outcome_unit_shift
from nearcase.kernels.arrays import Bools, Floats
from nearcase.tasks.number import COVERAGE, Number, NumberPrediction

FEWEST_PATIENTS = 20
# An interval that holds 85% of the outcomes still holds about 90%.
SMALLEST_SHORTFALL = 0.05
_WRONG_SLOPES = {
    "extreme": "Estimates are too extreme: high ones turn out lower than they say, and low ones higher.",
    "timid": "Estimates are too timid: high ones turn out higher than they say, and low ones lower.",
}


@dataclass(frozen=True)
class NumberFigures(NumberPerformance):
    # The share of outcomes that lay within their interval.
    coverage: Estimate


@dataclass(frozen=True)
class NumberOutline(Outline):
    """All are None for under ten patients."""

    root_mean_squared_error: float | None = None
    mean_absolute_error: float | None = None
    bias: float | None = None
    coverage: float | None = None


class NumberForecasts(Forecasts[Number, NumberFigures]):
    outline = NumberOutline
    enough = f"{FEWEST_PATIENTS} patients"
    are_chances = False
    counted = "rows"

    @staticmethod
    def from_link(task: Number, link: Floats, variance: Floats | None) -> Floats:
        values = task.values(link)
        return np.column_stack([values, task.interval_ends(link, values, variance, None)])

    @staticmethod
    def from_receipt(task: Number, prediction: Prediction) -> Sequence[float] | None:
        if not isinstance(prediction, NumberPrediction):
            return None
        return prediction.value, prediction.interval.low, prediction.interval.high

    @staticmethod
    def width(task: Number) -> int:
        return 3

    @staticmethod
    def in_terms_of(task: Number, source: Number, predicted: Floats) -> Floats:
        if not (source.outcome.unit and task.outcome.unit):
            return predicted
        converted = [convert(each, source.outcome.unit, task.column) for each in predicted.ravel().tolist()]
        return np.reshape(converted, predicted.shape)

    @property
    def _estimates(self) -> Scored:
        return Scored(self.predicted[:, 0], self.outcomes, self.groups)

    @cached_property
    def _links(self) -> Scored:
        """Estimates and outcomes on the scale that the model learnt, where its errors are alike in size."""
        if not self.task.number.logged:
            return self._estimates
        # The logarithm has no place for zero, so the least training outcome stands in for it.
        least = self.training.outcomes.min()
        estimates, outcomes = (
            np.where(each > 0, each, least) for each in (self.predicted[:, 0], self.outcomes)
        )
        return Scored(np.log(estimates), np.log(outcomes), self.groups)

    @property
    def _held(self) -> Bools:
        return (self.predicted[:, 1] <= self.outcomes) & (self.outcomes <= self.predicted[:, 2])

    def figures(self) -> NumberFigures:
        return NumberFigures(**vars(number_performance(self._estimates)), coverage=share_of(self, self._held))

    def calibration(self, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
        return agreement_curve(self._estimates, most_bins)

    @staticmethod
    def caption(task: Number) -> str:
        return "On the dashed line, the mean outcome equals the mean estimate."

    @property
    def has_enough(self) -> bool:
        return self.patients >= FEWEST_PATIENTS

    def ranking(self) -> Estimate | None:
        """That of the higher half of the outcomes against the lower."""
        middle = np.median(self.outcomes)
        is_high = self.outcomes > middle if middle < self.outcomes.max() else self.outcomes == middle
        return auc(Scored(self.predicted[:, 0], is_high.astype(np.float64), self.groups))

    def miscalibration(self, margin: float = STANDARD_ERRORS) -> str | None:
        if self.patients < SMALLEST_GROUP:
            return None
        links, ones = self._links, np.ones(len(self))
        errors = links.outcomes - links.predicted
        # In standard deviations of the error, as the site layer has them.
        spread = np.sqrt(max(errors.var(), self.task.number.variance))
        if is_off(self, ones, errors / spread, ones, margin):
            return self._wrong_level(float(errors.mean()))
        slope = wrong_slope(self, links.predicted / spread, errors / spread, ones, margin)
        return _WRONG_SLOPES[slope] if slope else self._too_narrow(margin)

    def _wrong_level(self, error: float) -> str:
        gap = f"{abs(np.expm1(error)):.0%}" if self.task.number.logged else self.task.change_in_words(error)
        fault, side = ("low", "higher") if error > 0 else ("high", "lower")
        return f"Estimates are too {fault}: the outcomes were {gap} {side}, on average."

    def _too_narrow(self, margin: float) -> str | None:
        held, error = mean_and_error(self, self._held)
        error = max(error, np.sqrt(COVERAGE * (1 - COVERAGE) / len(self)))
        if COVERAGE - held <= max(margin * error, SMALLEST_SHORTFALL):
            return None
        return (
            f"Intervals are too narrow: they held {held:.0%} of the outcomes, and should hold {COVERAGE:.0%}."
        )

    @property
    def loss_name(self) -> str:
        return "mean squared error" + (" of the logarithm" if self.task.number.logged else "")

    @property
    def losses(self) -> Floats:
        return (self._links.predicted - self._links.outcomes) ** 2

    def brier_change_from(self, before: Self) -> None:
        return None

    def one_sided_log_chance(self) -> float:
        """One value in every row, as in a column filled down, is as likely as a run of the commonest."""
        commonest = np.unique(self.training.outcomes, return_counts=True)[1].max() / len(self.training)
        # A site may round more coarsely than the training table did.
        return (self.patients - 1) * float(np.log(max(commonest, 0.25)))

    def other_unit(self, earlier: Cohort) -> Problem | None:
        return outcome_unit_shift(self.task.outcome, self.outcomes, earlier.outcomes, self.training.outcomes)

    def reversals(self) -> Iterator[Reversal]:
        yield Reversal(
            log_odds_of_mirror(self._links.predicted, self._links.outcomes),
            "the outcomes look reversed: the patients with the highest estimates have the lowest outcomes. "
            "Check the sign, and which way the scale runs.",
        )
