"""The site layer's arithmetic: a correction to the model's logit, as a weighted sum of a few terms."""

from dataclasses import dataclass

import numpy as np

from nearcase.kernels.arrays import Floats
from nearcase.kernels.grnn import LEAST_EXPONENT, log_kernel


@dataclass(frozen=True, eq=False)
class Terms:
    """What a correction is made of: 1, the logit, the standardised columns, and the kernel at each centre."""

    # The GRNN's inverse bandwidths, and some of the site's rows multiplied by them.
    scales: Floats
    centres: Floats

    def of(self, logits: Floats, z: Floats) -> Floats:
        """A row of terms for each case."""
        terms = np.empty((len(z), 2 + len(self.scales) + len(self.centres)))
        first_centre = 2 + len(self.scales)
        terms[:, 0] = 1
        terms[:, 1] = logits
        terms[:, 2:first_centre] = z
        terms[:, first_centre:] = self.closeness(z * self.scales)
        return terms

    def closeness(self, points: Floats) -> Floats:
        closeness: Floats = np.exp(np.maximum(log_kernel(points, self.centres), LEAST_EXPONENT))
        return closeness
