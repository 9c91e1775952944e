"""A trained model as plain arrays: the predictor that every recipe gives."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from nearcase.bundle.layout import flatten
from nearcase.bundle.predictor import Output
from nearcase.domain.cases.bounds import Bounds
from nearcase.domain.cases.cohort import Cohort
from nearcase.kernels.arrays import NOT_STORED, Axes, Bools, Floats, Ints
from nearcase.kernels.ensemble import Ensemble
from nearcase.kernels.familiarity import Familiarity
from nearcase.kernels.grnn import Memory, Owners, merge
from nearcase.kernels.imputation import Imputer, Ranges
from nearcase.kernels.regression import Regression
from nearcase.kernels.standardiser import VALUE, Standardiser
from nearcase.tasks.task import Task

# More appended rows than this are merged into as many centres, so that a score's cost stays bounded.
MOST_APPENDED_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Appended:
    """A site's samples, and the trained memory with them added."""

    samples: Cohort
    memory: Memory
    owners: Owners


@dataclass(frozen=True, eq=False)
class Model:
    # Its fields are stored beside the model's own.
    task: Task = field(metadata=NOT_STORED)
    columns: Standardiser
    gaps: Imputer
    ensemble: Ensemble
    familiarity: Familiarity
    rows: Annotated[Floats, Axes("rows features", may_have_gaps=True)]
    outcomes: Annotated[Floats, Axes("rows")]
    # For follow-up: how long each row's lasted, and the log relative hazard of a competing event.
    days: Annotated[Floats, Axes("rows")] | None = None
    competing: Regression | None = None
    # Where patients have several rows, how many unrelated patients all the rows are worth.
    worth: float | None = None
    appended: Appended | None = field(default=None, metadata=NOT_STORED)

    @cached_property
    def training(self) -> Cohort:
        return Cohort(self.rows, self.outcomes, (None,) * len(self.rows), self.days)

    @property
    def independent_rows(self) -> float:
        return min(max(self.worth or len(self.rows), 1), len(self.rows))

    @property
    def remembered(self) -> Cohort:
        return self.training if self.appended is None else self.training + self.appended.samples

    @property
    def memory(self) -> Memory:
        return self.ensemble.memory if self.appended is None else self.appended.memory

    @property
    def scales(self) -> Floats:
        return self.memory.scales

    @property
    def start_version(self) -> str:
        return ""

    def arrays(self) -> dict[str, NDArray[Any]]:
        return dict([*flatten(self), *flatten(self.task)])

    def predict(self, rows: Floats, leave_out: Ints | None = None) -> Output:
        z, variance, bounds = self._completed(rows)
        hidden = None if leave_out is None or self.appended is None else (self.appended.owners, leave_out)
        recalled, nearest = self.memory.recall(z, hidden)
        link = self.ensemble.link(self.task.likelihood, z, recalled)
        if self.competing is not None:
            link = np.concatenate([link, self.competing.scores(z)], axis=1)
        link = self.task.served_link(link, variance)
        outside = self.familiarity.outside(rows)
        if bounds is not None:
            outside[bounds.cells] = self.familiarity.wholly_outside(
                bounds.cells.nonzero()[1], bounds.limits, bounds.far_ends
            )
        unfamiliar = self.familiarity.is_odd(nearest, self.gaps.surprise(z)) | outside.any(axis=1)
        return Output(
            self.task, link, variance, z, unfamiliar, outside, None if bounds is None else bounds.cells
        )

    def kernel_means(self, rows: Floats) -> Floats:
        """The GRNN's own values before calibration, shaped as `Output.values`."""
        return self.task.values_of_means(self.memory.recall(self.standardise(rows)[0])[0])

    def standardise(self, rows: Floats) -> tuple[Floats, Floats | None]:
        return self._completed(rows)[:2]

    def _completed(self, rows: Floats) -> tuple[Floats, Floats | None, Bounds | None]:
        z, gaps = self.columns.read(rows)
        if not np.count_nonzero(gaps):
            return z, None, None
        bounds, ranges = Bounds.among(rows), None
        if bounds is not None:
            z, gaps, ranges = read_bounded(self.columns, rows, bounds)
        return z, self.gaps.complete(z, gaps, ranges), bounds

    def remembering(self, samples: Cohort) -> Self:
        if len(samples) == 0:
            return replace(self, appended=None)
        trained = self.ensemble.memory
        targets, weights = self.task.remembered(samples, self.training, trained)
        memory = Memory.of(self.standardise(samples.rows)[0], targets, trained.scales, weights)
        added, slots = merge(memory, MOST_APPENDED_POINTS)
        owners = Owners.of(samples.groups, slots + len(trained.points))
        return replace(self, appended=Appended(samples, trained.joined(added), owners))


def read_bounded(columns: Standardiser, rows: Floats, bounds: Bounds) -> tuple[Floats, Bools, Ranges]:
    """The standardised columns with each bound at its limit, their gaps, and the bounds' ranges.

    Each has the shape (rows, columns).
    """
    z, gaps = columns.read(bounds.filled(rows, bounds.limits))
    far = columns.transform(bounds.filled(rows, bounds.far_ends))
    cells = bounds.cells[:, columns.source] & (columns.level == VALUE)
    return z, gaps, Ranges(cells, np.minimum(z, far), np.maximum(z, far))
