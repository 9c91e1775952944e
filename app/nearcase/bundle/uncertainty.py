"""What a model's training rows leave unknown of a patient's risk, as a variance of its link.

It is worked out from the rows that a bundle holds, so it suits any recipe and any format.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearcase.bundle.predictor import Output, Predictor
from nearcase.kernels.arrays import Floats, evenly_spaced
from nearcase.kernels.newton import Observations

MOST_ROWS = 3000
# The prior expects slopes as large as the model's own, and this much more in their squares' sum: a model that
# found nothing has not shown that there is nothing.
UNSEEN_SIGNAL = 3.0
INTERCEPT_PRECISION = 0.01
# Where the model departs from a straight line, the truth may depart further.
DEPARTURE = 1.5**0.5
UNFAMILIAR_VARIANCE = 0.3


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Laplace's posterior of a ridge regression, plus the model's squared distance from it."""

    # Which of the task's site links is the risk's.
    column: int
    # `z @ slopes + intercepts` gives terms whose squares add up to the posterior variance, and last the
    # regression's own link.
    slopes: Floats
    intercepts: Floats

    @classmethod
    def of(cls, model: Predictor) -> Self | None:
        """The predictor's uncertainty, or None if it gives no risk or has no training rows."""
        task, column = model.task, model.task.risk_column
        if column is None or not model.training:
            return None
        rows = model.training.take(evenly_spaced(len(model.training), MOST_ROWS))
        output = model.predict(rows)
        link = task.site_links(output.link)[:, column]
        design = np.column_stack([np.ones(len(rows)), output.z])
        family, outcomes, offsets, effect_size = task.site_targets(output.link, rows, model.training)[column]
        row_weights = np.full(len(rows), model.effective_sample_size / len(rows))
        observations = Observations(family, design, outcomes, link + offsets, row_weights)
        # A case-control table holds more events, and so more information, than the served risks expect.
        [level] = replace(observations, design=design[:, :1]).mode(INTERCEPT_PRECISION).weights

        width = design.shape[1] - 1
        line = np.linalg.solve(design.T @ design + np.diag([1e-9, *[1] * width]), design.T @ link)
        precision = np.append(
            INTERCEPT_PRECISION,
            np.full(width, width / (line[1:] @ line[1:] + UNSEEN_SIGNAL * effect_size**2)),
        )
        curvature = observations.gradient_and_curvature(np.append(level, np.zeros(width)), precision)[1]
        terms = np.column_stack([np.linalg.inv(np.linalg.cholesky(curvature)).T, line])
        return cls(column, terms[1:], terms[0])

    def variance(self, output: Output, site_links: Floats) -> Floats:
        """The estimation variance of each row's risk link, of shape (rows,)."""
        terms = output.z @ self.slopes + self.intercepts
        terms[:, -1] = DEPARTURE * (terms[:, -1] - site_links[:, self.column])
        return np.asarray(np.vecdot(terms, terms) + UNFAMILIAR_VARIANCE * output.unfamiliar)
