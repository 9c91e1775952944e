"""Events beside the hazard over each patient's own follow-up, so that a month counts for a month."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.kernels.arrays import Floats
from nearcase.kernels.hazards import LEAST_EXPOSURE
from nearcase.tasks.time_to_event import TimeToEvent


@dataclass(frozen=True, eq=False)
class Exposure:
    task: TimeToEvent
    training: Cohort
    # By the horizon. The hazards have a column for the event, and may have one for a competing event.
    risks: Floats
    hazards: Floats
    # In horizons.
    times: Floats
    endings: Floats

    @cached_property
    def observed(self) -> Floats:
        """1 where a cause ended the follow-up within the horizon, with a column for each."""
        causes = self.task.causes[: self.hazards.shape[1]]
        return (np.equal(self.endings[:, None], causes) & (self.times <= 1)[:, None]).astype(np.float64)

    @cached_property
    def expected(self) -> Floats:
        shares = [self.task.share_of_hazard(self.times, cause) for cause in range(self.hazards.shape[1])]
        return np.maximum(self.hazards * np.column_stack(shares), LEAST_EXPOSURE)

    @property
    def doubt(self) -> float:
        """The relative variance of the number of events expected."""
        share = float(self.expected[:, 0].sum() / self.hazards[:, 0].sum())
        return self.task.doubt_of_share(share, self.training)

    @property
    def expected_in_all(self) -> float:
        """The events expected, were the hazard to go on evenly past the horizon and never to start slowly."""
        return float(self.hazards[:, 0] @ np.maximum(self.task.share_of_hazard(self.times), self.times))
