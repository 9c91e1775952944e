"""Forecasts of time to an event. The columns are the risk by the horizon, and each cause's hazard up to it.

A receipt keeps the event's hazard alone. Events are held against the hazard over each patient's own time, so
a month of follow-up counts for a month. Figures at the horizon are given only where enough reach it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp, log
from typing import Self

import numpy as np
from scipy.special import gammaincinv, logit, pdtr, pdtrc

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import Problem
from nearcase.domain.scores.prediction import LEAST_PROBABILITY, Prediction
from nearcase.domain.spec.horizon import DAYS_IN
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
from nearcase.evaluation.forecasts.reversal import log_odds_of_swap
from nearcase.evaluation.forecasts.risks import WRONG_SLOPES
from nearcase.evaluation.metrics.calibration import CalibrationBin, calibration_curve, calibration_intercept
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.follow_up import FollowedUp
from nearcase.evaluation.metrics.intervals import Estimate, Z, mean_and_error, positive
from nearcase.evaluation.metrics.risk import performance, squared_error_difference
from nearcase.kernels.arrays import Floats
from nearcase.kernels.hazards import LEAST_EXPOSURE
from nearcase.tasks.time_to_event import (
    CENSORED,
    COMPETING,
    EVENT,
    LEAST_REACHING,
    FollowUpPrediction,
    TimeToEvent,
)

# At the horizon, no patient may stand for more than this many of those who were lost before it.
MOST_WEIGHT = 10
# Another unit multiplies the times by 4.3 or more, and divides the rate of events by about as much.
SMALLEST_FACTOR = 3.0
UNIT_CHANCE = 0.01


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
    """All are None for under ten patients, and the last two where too few reach the horizon."""

    deviance: float | None = None
    observed_to_expected: float | None = None
    brier: float | None = None
    auc: float | None = None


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

    @cached_property
    def _times(self) -> Floats:
        """In horizons."""
        return self.task.times(Cohort(self.predicted, self.outcomes, (), self.days))

    @cached_property
    def _hazards(self) -> Floats:
        return np.maximum(self.predicted[:, 1:], LEAST_PROBABILITY)

    @cached_property
    def _observed(self) -> Floats:
        """1 where a cause ended the follow-up within the horizon, with a column for each."""
        causes = self.task.causes[: self._hazards.shape[1]]
        return (np.equal(self.outcomes[:, None], causes) & (self._times <= 1)[:, None]).astype(np.float64)

    @cached_property
    def _expected(self) -> Floats:
        shares = [self.task.share_of_hazard(self._times, cause) for cause in range(self._hazards.shape[1])]
        return np.maximum(self._hazards * np.column_stack(shares), LEAST_EXPOSURE)

    @cached_property
    def _doubt(self) -> float:
        """The relative variance of the expected events, for so much of the hazard as the follow-up spans.

        Where that is the first few weeks, its share of the whole rests on a handful of training events.
        """
        share = float(self._expected[:, 0].sum() / self._hazards[:, 0].sum())
        return max(1 - share, 0.0) / max(share * self.task.scarcest(self.training)[1], 1)

    @cached_property
    def _reaching(self) -> int:
        return self.take(self._times >= 1).patients

    @cached_property
    def _at_horizon(self) -> FollowedUp | None:
        if self._reaching < LEAST_REACHING:
            return None
        followed = FollowedUp.of(self.predicted[:, 0], self._times, self.outcomes, self.groups)
        return followed if followed.shares.max() * len(self) <= MOST_WEIGHT else None

    def figures(self) -> FollowUpFigures:
        events, expected = self.event_count, float(self._expected[:, 0].sum())
        ratio, deviance = self._observed_to_expected(), positive(*mean_and_error(self, self.losses))
        so_far = len(self), events, round(expected, 2), ratio, deviance, self._reaching
        if self._at_horizon is None:
            return FollowUpFigures(*so_far)
        found = performance(self._at_horizon)
        return FollowUpFigures(*so_far, found.auc, found.brier, found.calibration_slope)

    def _observed_to_expected(self) -> Estimate:
        """With Garwood's exact interval, for as many independent events as repeated visits leave."""
        observed, expected = self._observed[:, 0], self._expected[:, 0]
        ratio = float(observed.sum() / expected.sum())
        residuals = observed - ratio * expected
        repeats = self.standard_error(residuals) ** 2 / squares if (squares := residuals @ residuals) else 1.0
        events, scale = observed.sum() / repeats, repeats / expected.sum()
        low = gammaincinv(events, 0.025) if events else 0.0
        return Estimate(ratio, float(low * scale), float(gammaincinv(events + 1, 0.975) * scale))

    def calibration(self, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
        """At the horizon, in so few bins that each is likely to have patients who got there."""
        if self._at_horizon is None:
            return ()
        return calibration_curve(self._at_horizon, min(most_bins, self._reaching // LEAST_REACHING + 1))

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
        return int(self._observed[:, 0].sum())

    @property
    def caveat(self) -> str | None:
        if not len(self) or self._at_horizon is not None:
            return None
        return (
            f"Too few patients are followed for {self.task.horizon} to check the risk by then, so each is "
            "judged over their own follow-up."
        )

    def miscalibration(self) -> str | None:
        if self.patients < SMALLEST_GROUP:
            return None
        events, expected = self.event_count, self._expected[:, 0]
        residuals, total = self._observed[:, 0] - expected, float(expected.sum())
        # Where a fraction of an event is expected, the score test would take one or two for a fault.
        if max(events, total) < FEWEST_EVENTS / 2:
            return None
        if is_off(self, np.ones(len(self)), residuals, expected, self._doubt):
            return (
                f"Risks are too {'low' if events > total else 'high'}: {events:,} events, where {total:,.0f} "
                "were expected over the patients' own follow-up."
            )
        levelled = expected * max(events, 1) / total
        slope = wrong_slope(self, np.log(self._hazards[:, 0]), self._observed[:, 0] - levelled, levelled)
        return WRONG_SLOPES[slope] if slope and self.has_enough else self._wrong_at_horizon()

    def _wrong_at_horizon(self) -> str | None:
        """The event's hazard can be right and its risk wrong, where a competing event is not as expected."""
        followed = self._at_horizon
        shift = calibration_intercept(followed) if followed and self.has_enough else None
        if followed is None or shift is None:
            return None
        if abs(shift.value) <= max(STANDARD_ERRORS * (shift.high - shift.value) / Z, SMALLEST_FAULT):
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
        return np.asarray(2 * (self._expected - self._observed * (1 + np.log(self._expected))).sum(axis=1))

    def least_error(self, before: Self) -> float:
        halfway, stakes = (self._expected + before._expected) / 2, 2 * np.log(self._hazards / before._hazards)
        return float(np.sqrt(self.shares**2 @ np.vecdot(halfway, stakes**2)))

    def brier_change_from(self, before: Self) -> Estimate | None:
        now, then = self._at_horizon, before._at_horizon
        return squared_error_difference(now, then) if now and then else None

    def one_sided_log_chance(self) -> float:
        if not len(self):
            return 0.0
        if not (self.outcomes == CENSORED).any():
            return self._log_chance_that_all_end()
        if (self.outcomes == EVENT).any():
            return 0.0
        # A negative binomial's chance of none, which is Poisson's where the number expected is certain.
        doubt = max(self._doubt, 1e-9)
        return -float(np.log1p(self._expected[:, 0].sum() * doubt)) / doubt

    def _log_chance_that_all_end(self) -> float:
        """Within the horizon or, if it is later, by the longest of the times."""
        are_all_events = (self.outcomes == EVENT).all() or self._hazards.shape[1] < len(self.task.causes)
        hazards = -np.log1p(-self.predicted[:, 0]) if are_all_events else self._hazards.sum(axis=1)
        return float(np.log(-np.expm1(-hazards * max(self._times.max(), 1))).sum())

    @property
    def is_selected(self) -> bool:
        return not (self.outcomes == CENSORED).any() and self.one_sided_log_chance() < log(SMALLEST_CHANCE)

    @property
    def _exposures(self) -> Floats:
        """The share of the hazard in all of each row's follow-up. Past the horizon, it goes on evenly."""
        return np.maximum(self.task.share_of_hazard(self._times), self._times)

    def other_unit(self, earlier: Cohort) -> Problem | None:
        """Follow-up may be short or long. It is in another unit if the events do not go with its length."""
        if not self._times.any():
            return None
        factor = float(self._times.mean() / self.task.times(self.training).mean())
        events, expected = int((self.outcomes == EVENT).sum()), float(self._hazards[:, 0] @ self._exposures)
        too_long = factor > SMALLEST_FACTOR and pdtr(events, expected / SMALLEST_FACTOR) < UNIT_CHANCE
        too_short = (
            factor < 1 / SMALLEST_FACTOR
            and events >= FEWEST_EVENTS / 2
            and pdtrc(events - 1, expected * SMALLEST_FACTOR) < UNIT_CHANCE
        )
        if not (too_long or too_short):
            return None
        column, unit = self.task.outcome.time_column, self.task.outcome.time_unit or "days"
        times = f"{float(f'{exp(abs(log(factor))):.2g}'):,g} times {'longer' if too_long else 'shorter'}"
        return Problem(
            f"the follow-up is about {times} than in the training data, with far too "
            f"{'few' if too_long else 'many'} events for its length, as if in another unit. A bare number is "
            f"in {unit}. If these are in {_likely_unit(unit, factor)}, convert them.",
            field=column,
        )

    def reversals(self) -> Iterator[Reversal]:
        names = [category.name for category in self.task.outcome.classes]
        # Among rows that ended in the event or were censored, the event is likelier the higher its hazard.
        pair = self.take(self.outcomes != COMPETING)
        if len(pair):
            links = np.log(pair._hazards[:, 0])
            rate = np.clip(self._hazards[:, 0] @ self._exposures / len(pair), 0.001, 0.9)
            yield Reversal(
                log_odds_of_swap(links - links.mean() + logit(rate), pair.outcomes),
                "the outcomes look reversed: they fit the patients' risks far better turned round. "
                f'Check that "{names[1]}" marks the event, and "{names[0]}" follow-up that ended without it.',
            )
        if self._hazards.shape[1] > 1:
            pair = self.take(self.outcomes != CENSORED)
            logits = np.log(pair._hazards[:, 1] / pair._hazards[:, 0])
            yield Reversal(
                log_odds_of_swap(logits, pair.outcomes - EVENT),
                "the event and the competing event look swapped: they fit the patients far better the "
                f'other way round. Check that "{names[1]}" marks the patients who had the event.',
            )


def _likely_unit(unit: str, factor: float) -> str:
    """The unit in which numbers that were read in `unit` would be `factor` times too long."""
    others = (other for other in DAYS_IN if other != unit)
    return min(others, key=lambda other: abs(log(DAYS_IN[unit] / DAYS_IN[other] / factor)))
