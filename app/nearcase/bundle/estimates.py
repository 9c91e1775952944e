"""What a model says of many rows at once, as arrays."""

from dataclasses import dataclass

import numpy as np

from nearcase.domain.scores.prediction import DECIMALS
from nearcase.domain.spec import TaskKind
from nearcase.kernels.arrays import Bools, Floats
from nearcase.kernels.links import mean_of

# The least probability that is still above 0 once it has been rounded.
LEAST_PROBABILITY = 10.0**-DECIMALS
LARGEST_LOGIT = float(np.log(1 / LEAST_PROBABILITY - 1))


@dataclass(frozen=True, eq=False)
class Estimates:
    task: TaskKind
    # The event's logit; a column of logits for each of several classes; or the number.
    link: Floats
    # The GRNN's own mean before calibration, shaped like `link`.
    kernel_mean: Floats
    # The standardised columns, with their gaps filled.
    z: Floats
    # Rows that lie far from every remembered row, or have a value outside the training range.
    unfamiliar: Bools
    # Those values, with a column for each feature.
    outside: Bools
    # For a number, the low and high ends of its conformal interval.
    bounds: Floats | None

    @property
    def values(self) -> Floats:
        """The event's probability, a column of probabilities for each class, or the number."""
        if self.task is TaskKind.NUMBER:
            return self.link
        if self.task is TaskKind.SEVERAL_CLASSES:
            classes: int = self.link.shape[1]
            return LEAST_PROBABILITY + mean_of(self.link) * (1 - LEAST_PROBABILITY * classes)
        odds: Floats = np.exp(np.minimum(np.maximum(self.link, -LARGEST_LOGIT), LARGEST_LOGIT))
        return odds / (1 + odds)
