"""What a steward says about a site's samples."""

from dataclasses import dataclass
from math import log

import numpy as np

from nearcase.domain.errors import InvalidInput
from nearcase.kernels.arrays import Floats


@dataclass(frozen=True)
class SiteOptions:
    # Move the site's numeric columns onto the training mean and spread.
    restandardise: bool = False
    # The site's true event rate, where the samples are cases and controls and not consecutive patients.
    prevalence: float | None = None

    def __post_init__(self) -> None:
        if self.prevalence is not None and not 0 < self.prevalence < 1:
            raise InvalidInput("The prevalence is a share between 0 and 1. Write 5% as 0.05.")

    def oversampling(self, outcomes: Floats) -> float:
        """What choosing rows by their outcome adds to each row's logit (King and Zeng 2001)."""
        if self.prevalence is None:
            return 0.0
        # Half a row of each kind keeps it finite where erasure has left only cases or only controls.
        events = max(float(outcomes.sum()), 0.5)
        others = max(float(len(outcomes) - outcomes.sum()), 0.5)
        return log(events / others) - log(self.prevalence / (1 - self.prevalence))

    def weights(self, outcomes: Floats) -> Floats:
        """Relative weights under which the rows stand for the site's patients."""
        return np.exp(-self.oversampling(outcomes) * outcomes)
