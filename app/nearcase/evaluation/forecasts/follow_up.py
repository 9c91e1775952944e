"""Forecasts of time to an event. The columns are the risk by the horizon, and each cause's hazard up to it.

A receipt keeps the event's hazard alone. Figures at the horizon are given only where enough reach it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Self

import numpy as np
from scipy.special import gammaincinv

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import Problem
from nearcase.domain.scores.prediction import LEAST_PROBABILITY, Prediction
from nearcase.evaluation.forecasts import follow_up_mistakes as mistakes
from nearcase.evaluation.forecasts.base import (
    FEWEST_EVENTS,
    SMALLEST_CHANCE,
    SMALLEST_FAULT,
    STANDARD_ERRORS,
    Forecasts,
    Outline,
    Reversal,
    is_off,
    wrong_slope,
)
from nearcase.evaluation.forecasts.exposure import Exposure
from nearcase.evaluation.forecasts.risks import WRONG_SLOPES
from nearcase.evaluation.metrics.calibration import CalibrationBin, calibration_curve, calibration_intercept
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP, quantile_bins
from nearcase.evaluation.metrics.follow_up import FollowedUp
from nearcase.evaluation.metrics.intervals import Estimate, Z, mean_and_error, positive
from nearcase.evaluation.metrics.risk import auc, performance, squared_error_difference
from nearcase.evaluation.metrics.scored import Scored
from nearcase.kernels.arrays import Floats
from nearcase.tasks.time_to_event import (
    CENSORED,
    EVENT,
    LEAST_REACHING,
    FollowUpPrediction,
    TimeToEvent,
)

# At the horizon, no patient may stand for more than this many of those who were lost before it.
MOST_WEIGHT = 10


@dataclass(frozen=True)
class FollowUpFigures:
    count: int
    # Within the horizon, and over each patient's own follow-up.
    events: int
    expected_events: float
    observed_to_expected: Estimate
    deviance: Estimate
    # The patients who were still followed at the horizon. The rest is None where they are too few.
    reached_horizon: int
    auc: Estimate | None = None
    brier: Estimate | None = None
    calibration_slope: Estimate | None = None


@dataclass(frozen=True)
class FollowUpOutline(Outline):
    """All are None for under ten patients, and the last three where too few reach the horizon."""

    deviance: float | None = None
    observed_to_expected: float | None = None
    brier: float | None = None
    auc: float | None = None
    calibration_slope: float | None = None


class FollowUpForecasts(Forecasts[TimeToEvent, FollowUpFigures]):
    outline = FollowUpOutline
    enough = f"{FEWEST_EVENTS} patients with the event and {FEWEST_EVENTS} without"

    @staticmethod
    def from_link(task: TimeToEvent, link: Floats, variance: Floats | None) -> Floats:
        return np.column_stack([task.values(link), np.exp(link) * task.baseline[:, -1]])

    @staticmethod
    def from_receipt(task: TimeToEvent, prediction: Prediction) -> Sequence[float] | None:
        if not isinstance(prediction, FollowUpPrediction):
            return None
        return prediction.probability, prediction.hazard

    @staticmethod
    def width(task: TimeToEvent) -> int:
        return 2

    @staticmethod
    def in_terms_of(task: TimeToEvent, source: TimeToEvent, predicted: Floats) -> Floats:
        """Without the hazard of a competing event, which only one of the two may have learnt."""
        return predicted[:, :2]

    @cached_property
    def _rows(self) -> Exposure:
        times = self.task.times(Cohort(self.predicted, self.outcomes, (), self.days))
        hazards = np.maximum(self.predicted[:, 1:], LEAST_PROBABILITY)
        return Exposure(self.task, self.training, self.predicted[:, 0], hazards, times, self.outcomes)

    @cached_property
    def _reaching(self) -> int:
        return self.take(self._rows.times >= 1).patients

    @cached_property
    def _at_horizon(self) -> FollowedUp | None:
        if self._reaching < LEAST_REACHING:
            return None
        followed = FollowedUp.of(self.predicted[:, 0], self._rows.times, self.outcomes, self.groups)
        return followed if followed.shares.max() * len(self) <= MOST_WEIGHT else None

    def figures(self) -> FollowUpFigures:
        events, expected = self.event_count, float(self._rows.expected[:, 0].sum())
        ratio, deviance = self._observed_to_expected(), positive(*mean_and_error(self, self.losses))
        so_far = len(self), events, round(expected, 2), ratio, deviance, self._reaching
        if self._at_horizon is None:
            return FollowUpFigures(*so_far)
        found = performance(self._at_horizon)
        return FollowUpFigures(*so_far, found.auc, found.brier, found.calibration_slope)

    def _observed_to_expected(self) -> Estimate:
        """With Garwood's exact interval, for as many independent events as repeated visits leave."""
        observed, expected = self._rows.observed[:, 0], self._rows.expected[:, 0]
        ratio = float(observed.sum() / expected.sum())
        residuals = observed - ratio * expected
        repeats = self.standard_error(residuals) ** 2 / squares if (squares := residuals @ residuals) else 1.0
        events, scale = observed.sum() / repeats, repeats / expected.sum()
        low = gammaincinv(events, 0.025) if events else 0.0
        return Estimate(ratio, float(low * scale), float(gammaincinv(events + 1, 0.975) * scale))

    def calibration(self, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
        """At the horizon, without any bin whose longest follow-up was cut short of it."""
        if (followed := self._at_horizon) is None:
            return ()
        most_bins = min(most_bins, self._reaching // LEAST_REACHING + 1)
        bins = zip(calibration_curve(followed, most_bins), quantile_bins(followed, most_bins), strict=True)
        return tuple(each for each, rows in bins if not followed.lost[rows][followed.times[rows].argmax()])

    @staticmethod
    def caption(task: TimeToEvent) -> str:
        return (
            f"On the dashed line, a risk of 20% means 20 events in 100 within {task.horizon}. "
            "Shorter follow-up is allowed for."
        )

    @property
    def has_enough(self) -> bool:
        return min(self.event_count, len(self) - self.event_count) >= FEWEST_EVENTS

    @property
    def event_count(self) -> int:
        return int(self._rows.observed[:, 0].sum())

    @property
    def caveat(self) -> str | None:
        if not len(self) or self._at_horizon is not None:
            return None
        return (
            f"Too few patients are followed for {self.task.horizon} to check the risk by then, so each is "
            "judged over their own follow-up."
        )

    def ranking(self) -> Estimate | None:
        """At the horizon or, where too few reach it, over each patient's own follow-up."""
        return auc(self._at_horizon or Scored(self.predicted[:, 0], self._rows.observed[:, 0], self.groups))

    def miscalibration(self, margin: float = STANDARD_ERRORS) -> str | None:
        if self.patients < SMALLEST_GROUP:
            return None
        events, expected = self.event_count, self._rows.expected[:, 0]
        residuals, total = self._rows.observed[:, 0] - expected, float(expected.sum())
        if max(events, total) < mistakes.FEWEST_SURPLUS_EVENTS:
            return None
        if is_off(self, np.ones(len(self)), residuals, expected, margin, self._rows.doubt):
            return (
                f"Risks are too {'low' if events > total else 'high'}: {events:,} events, where {total:,.0f} "
                "were expected over the patients' own follow-up."
            )
        levelled = expected * max(events, 1) / total
        slope = wrong_slope(
            self, np.log(self._rows.hazards[:, 0]), self._rows.observed[:, 0] - levelled, levelled, margin
        )
        return WRONG_SLOPES[slope] if slope and self.has_enough else self._wrong_at_horizon(margin)

    def _wrong_at_horizon(self, margin: float) -> str | None:
        """The event's hazard can be right and its risk wrong, where a competing event is not as expected."""
        followed = self._at_horizon
        shift = calibration_intercept(followed) if followed and self.has_enough else None
        if followed is None or shift is None:
            return None
        if abs(shift.value) <= max(margin * (shift.high - shift.value) / Z, SMALLEST_FAULT):
            return None
        observed, expected = followed.mean(followed.outcomes), followed.predicted.mean()
        return (
            f"Risks are too {'low' if shift.value > 0 else 'high'}: {observed:.0%} had the event within "
            f"{self.task.horizon}, where {expected:.0%} were expected to."
        )

    @property
    def loss_name(self) -> str:
        return "deviance"

    @property
    def losses(self) -> Floats:
        """Poisson's deviance, summed over the causes."""
        return np.asarray(
            2 * (self._rows.expected - self._rows.observed * (1 + np.log(self._rows.expected))).sum(axis=1)
        )

    def least_error(self, before: Self) -> float:
        halfway, stakes = (
            (self._rows.expected + before._rows.expected) / 2,
            2 * np.log(self._rows.hazards / before._rows.hazards),
        )
        return float(np.sqrt(self.shares**2 @ np.vecdot(halfway, stakes**2)))

    def brier_change_from(self, before: Self) -> Estimate | None:
        now, then = self._at_horizon, before._at_horizon
        return squared_error_difference(now, then) if now and then else None

    @staticmethod
    def go_one_way(outcomes: Floats) -> bool:
        return len(outcomes) > 0 and not (CENSORED in outcomes and EVENT in outcomes)

    def one_sided_log_chance(self) -> float:
        return mistakes.one_sided_log_chance(self._rows)

    @property
    def one_sided_in_words(self) -> str:
        is_anyone_censored = (self.outcomes == CENSORED).any()
        return f"{'no' if is_anyone_censored else 'every'} row of this site would end in an event"

    @property
    def is_selected(self) -> bool:
        return not (self.outcomes == CENSORED).any() and self.one_sided_log_chance() < log(SMALLEST_CHANCE)

    def other_unit(self, earlier: Cohort) -> Problem | None:
        return mistakes.other_unit(self._rows, earlier)

    def reversals(self) -> Iterator[Reversal]:
        return mistakes.reversals(self._rows)
