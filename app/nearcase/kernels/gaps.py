"""What a missing feature means.

Where training saw a pattern of gaps often, the members have learnt what it means. Any other pattern
says nothing about the patient, so its columns, missing flags included, are estimated from the rest.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from nearcase.kernels.arrays import Axes, Bools, Floats


@dataclass(frozen=True, eq=False)
class Gaps:
    usual: Annotated[Bools, Axes("patterns columns")]
    # A normal distribution over the standardised columns.
    mean: Annotated[Floats, Axes("columns")]
    precision: Annotated[Floats, Axes("columns columns")]
    # The link's slope along each column, scaled so that variances add up over the outputs.
    slopes: Annotated[Floats, Axes("columns outputs")]

    def estimate(self, z: Floats, gaps: Bools) -> Floats | None:
        """Estimates unusual gaps in place. Returns the link's variance that they leave, if there are any."""
        unusual: dict[bytes, list[int]] = defaultdict(list)
        patterns, width = gaps.tobytes(), gaps.shape[1]
        for row in range(len(z)):
            pattern = patterns[row * width : (row + 1) * width]
            if pattern not in self._usual:
                unusual[pattern].append(row)
        if not unusual:
            return None
        variance = np.zeros(len(z))
        deviations = np.where(gaps, 0.0, z - self.mean)
        pulls = deviations @ self.precision
        for rows in unusual.values():
            unknown = gaps[rows[0]].nonzero()[0]
            covariance = np.linalg.inv(self.precision[unknown[:, None], unknown])
            cells = np.array(rows)[:, None], unknown
            z[cells] = self.mean[unknown] - pulls[cells] @ covariance
            slopes = self.slopes[unknown]
            variance[rows] = np.vdot(slopes, covariance @ slopes)
        return variance

    def surprise(self, z: Floats) -> Floats:
        """How far each column lies from what the others lead one to expect, in standard deviations."""
        return np.abs((z - self.mean) @ self._to_residuals)

    @cached_property
    def _to_residuals(self) -> Floats:
        return self.precision / np.sqrt(self.precision.diagonal())

    @cached_property
    def _usual(self) -> frozenset[bytes]:
        return frozenset([bytes(len(self.mean)), *(pattern.tobytes() for pattern in self.usual)])
