"""Events beside the hazard over each patient's own follow-up, so that a month counts for a month."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaincinv

from nearcase.domain.cases.cohort import Cohort
from nearcase.evaluation.metrics.follow_up import CensoredPredictions
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.kernels.arrays import Floats
from nearcase.kernels.hazards import LEAST_EXPOSURE
from nearcase.tasks.time_to_event import TimeToEvent

# Where a fraction of an event is expected, one or two would pass for miscalibration.
FEWEST_SURPLUS_EVENTS = 5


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


@dataclass(frozen=True, eq=False)
class Exposure:
    task: TimeToEvent
    training: Cohort
    rows: CensoredPredictions

    @property
    def hazards(self) -> Floats:
        assert self.rows.hazards is not None
        return self.rows.hazards

    @cached_property
    def observed(self) -> Floats:
        """1 where a cause ended the follow-up within the horizon. Shape (rows, causes)."""
        ended_by = np.equal(self.rows.endings[:, None], self.task.causes[: self.hazards.shape[1]])
        return (ended_by & (self.rows.times <= 1)[:, None]).astype(np.float64)

    @cached_property
    def expected(self) -> Floats:
        """The cumulative hazard by the end of follow-up, or by the horizon. Shape (rows, causes)."""
        shares = [self.task.share_of_hazard(self.rows.times, cause) for cause in range(self.hazards.shape[1])]
        return np.maximum(self.hazards * np.column_stack(shares), LEAST_EXPOSURE)

    @property
    def uncertainty(self) -> float:
        """The relative variance of the number of events expected."""
        share = float(self.expected[:, 0].sum() / self.hazards[:, 0].sum())
        return self.task.share_variance(share, self.training)

    @property
    def expected_in_all(self) -> float:
        """The events expected, were the hazard to go on evenly past the horizon and never to start slowly."""
        times = self.rows.times
        return float(self.hazards[:, 0] @ np.maximum(self.task.share_of_hazard(times), times))

    def deviances(self) -> Floats:
        """Each row's Poisson deviance, summed over the causes. Shape (rows,)."""
        return np.asarray(2 * (self.expected - self.observed * (1 + np.log(self.expected))).sum(axis=1))

    def observed_to_expected(self) -> Estimate:
        """The ratio, with Garwood's exact interval for as many independent events as repeat visits leave."""
        observed, expected = self.observed[:, 0], self.expected[:, 0]
        ratio = float(observed.sum() / expected.sum())
        residuals = observed - ratio * expected
        squares = residuals @ residuals
        design_effect = self.rows.standard_error(residuals) ** 2 / squares if squares else 1.0
        events, scale = observed.sum() / design_effect, design_effect / expected.sum()
        low = gammaincinv(events, 0.025) if events else 0.0
        return Estimate(ratio, float(low * scale), float(gammaincinv(events + 1, 0.975) * scale))
