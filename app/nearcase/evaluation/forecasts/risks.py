"""Forecasts of two classes. The one column is the risk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logit

from nearcase.domain.scores.prediction import Prediction
from nearcase.evaluation.forecasts.base import (
    FEWEST_EVENTS,
    STANDARD_ERRORS,
    Forecasts,
    Outline,
    Reversal,
    is_off,
    wrong_slope,
)
from nearcase.evaluation.forecasts.reversal import log_odds_of_swap
from nearcase.evaluation.metrics.calibration import CalibrationBin, calibration_curve
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.metrics.risk import Performance, auc, performance, squared_errors
from nearcase.evaluation.metrics.scored import Scored
from nearcase.kernels.arrays import Floats
from nearcase.tasks.two_classes import TwoClasses

WRONG_SLOPES = {
    "extreme": "Risks are too extreme: high ones come true less often than they say, and low ones more.",
    "timid": "Risks are too timid: high ones come true more often than they say, and low ones less.",
}


@dataclass(frozen=True)
class RiskOutline(Outline):
    """All are None for under ten patients, and the AUC and the slope where all have one outcome."""

    brier: float | None = None
    auc: float | None = None
    observed_to_expected: float | None = None
    calibration_slope: float | None = None


class RiskForecasts(Forecasts[TwoClasses, Performance]):
    outline = RiskOutline
    enough = f"{FEWEST_EVENTS} patients with the event and {FEWEST_EVENTS} without"

    @staticmethod
    def from_link(task: TwoClasses, link: Floats, variance: Floats | None) -> Floats:
        return task.values(link)[:, None]

    @staticmethod
    def from_receipt(task: TwoClasses, prediction: Prediction) -> Sequence[float] | None:
        return None if prediction.probability is None else [prediction.probability]

    @staticmethod
    def width(task: TwoClasses) -> int:
        return 1

    @cached_property
    def _risks(self) -> Scored:
        return Scored(self.predicted[:, 0], self.outcomes, self.groups, self.case_control)

    def figures(self) -> Performance:
        return performance(self._risks)

    def calibration(self, most_bins: int = 10) -> tuple[CalibrationBin, ...]:
        return calibration_curve(self._risks, most_bins)

    @property
    def has_enough(self) -> bool:
        return min(self.events, len(self) - self.events) >= FEWEST_EVENTS

    @property
    def event_count(self) -> int:
        return self.events

    def miscalibration(self, margin: float = STANDARD_ERRORS) -> str | None:
        return wrong_level(self._risks, margin) or wrong_spread(self._risks, margin)

    def ranking(self) -> Estimate | None:
        return auc(self._risks)

    @property
    def losses(self) -> Floats:
        return squared_errors(self._risks)

    def least_error(self, before: Self) -> float:
        now, then = self._risks.predicted, before._risks.predicted
        halfway, stakes = (now + then) / 2, 2 * self.shares * (now - then)
        return float(np.sqrt(stakes**2 @ (halfway * (1 - halfway))))

    def one_sided_log_chance(self) -> float:
        return float(np.log(self._risks.predicted if self.events else 1 - self._risks.predicted).sum())

    def reversals(self) -> Iterator[Reversal]:
        offsets = 0.0, 0.0
        if self.case_control:
            # Choosing rows by their outcome shifts every logit, and the other way if they are turned round.
            chosen, natural = logit(self.outcomes.mean()), logit(self.mean(self.outcomes))
            offsets = chosen - natural, -chosen - natural
        yield Reversal(
            log_odds_of_swap(logit(self._risks.predicted), self.outcomes, offsets),
            "the outcomes look reversed: they fit the patients' risks far better turned round. "
            f'Check that "{self.task.event}" marks the patients who had the event.',
        )


def wrong_level(scored: Scored, margin: float) -> str | None:
    risks = scored.predicted
    if scored.patients < SMALLEST_GROUP or not is_off(
        scored, np.ones(len(scored)), scored.outcomes - risks, risks * (1 - risks), margin
    ):
        return None
    direction = "low" if scored.events > risks.sum() else "high"
    return f"Risks are too {direction}: {scored.events:,} events, where {risks.sum():,.0f} were expected."


def wrong_spread(scored: Scored, margin: float) -> str | None:
    risks = scored.predicted
    if scored.patients < SMALLEST_GROUP:
        return None
    fault = wrong_slope(scored, logit(risks), scored.outcomes - risks, risks * (1 - risks), margin)
    return fault and WRONG_SLOPES[fault]
