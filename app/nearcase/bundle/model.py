"""A fitted model as plain arrays, and the one way to predict with it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from nearcase.bundle.estimates import Estimates
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec, TaskKind
from nearcase.kernels.arrays import Axes, Floats, Ints
from nearcase.kernels.centres import merge
from nearcase.kernels.ensemble import Ensemble
from nearcase.kernels.familiarity import Familiarity
from nearcase.kernels.grnn import Memory, Owners
from nearcase.kernels.imputation import Imputer
from nearcase.kernels.standardiser import Standardiser

# More appended rows than this are merged into as many centres, so that a score's cost stays bounded.
MOST_APPENDED_POINTS = 1000
# The logistic curve is close to a normal one of this variance.
LOGISTIC_VARIANCE = 8 / np.pi
NOT_STORED = {"stored": False}


def outputs_of(spec: Spec) -> int:
    task = spec.outcome.task
    return {TaskKind.TWO_CLASSES: 2, TaskKind.SEVERAL_CLASSES: len(spec.outcome.classes), TaskKind.NUMBER: 1}[
        task
    ]


def targets_of(outcomes: Floats, outputs: int, logged: bool) -> Floats:
    """A one-hot column for each class, or one column with the number."""
    if outputs > 1:
        return np.equal(outcomes[:, None], np.arange(outputs)).astype(np.float64)
    return (np.log(outcomes) if logged else outcomes)[:, None]


@dataclass(frozen=True, eq=False)
class NumberScale:
    # Whether the link is the number's logarithm.
    logged: bool
    # The conformal interval's half width and the held-out residuals' variance, both on the link's scale.
    half_width: float
    variance: float


@dataclass(frozen=True, eq=False)
class Appended:
    """A site's samples, and the trained memory with them added."""

    samples: Cohort
    memory: Memory
    owners: Owners


@dataclass(frozen=True, eq=False)
class Model:
    # A bundle's spec holds it, so its arrays need not.
    task: TaskKind = field(metadata=NOT_STORED)
    columns: Standardiser
    gaps: Imputer
    ensemble: Ensemble
    familiarity: Familiarity
    rows: Annotated[Floats, Axes("rows features", may_have_gaps=True)]
    outcomes: Annotated[Floats, Axes("rows")]
    # For two classes, the event rate that the probabilities assume.
    event_rate: float | None = None
    number: NumberScale | None = None
    appended: Appended | None = field(default=None, metadata=NOT_STORED)

    @cached_property
    def training(self) -> Cohort:
        return Cohort(self.rows, self.outcomes, (None,) * len(self.rows))

    @property
    def memory(self) -> Memory:
        return self.ensemble.memory if self.appended is None else self.appended.memory

    def predict(self, rows: Floats, leave_out: Ints | None = None) -> Estimates:
        """`leave_out` holds, for each row, a group of the appended samples that it must not see, or -1."""
        z, variance = self.standardise(rows)
        hidden = None if leave_out is None or self.appended is None else (self.appended.owners, leave_out)
        recalled, nearest = self.memory.recall(z, hidden)
        link = self.ensemble.link(z, recalled)
        outside = self.familiarity.outside(rows)
        unfamiliar = self.familiarity.is_odd(nearest, self.gaps.surprise(z)) | outside.any(axis=1)
        if self.number is not None:
            value, raw, bounds = _as_numbers(self.number, link, recalled, variance)
            return Estimates(self.task, value, raw, z, unfamiliar, outside, bounds)
        if variance is not None:
            # Averaging the risk over all that the gaps might hold flattens the logit (MacKay 1992).
            link /= np.sqrt(1 + variance / LOGISTIC_VARIANCE)[:, None]
        if self.task is TaskKind.TWO_CLASSES:
            link, recalled = link[:, 1] - link[:, 0], recalled[:, 1]
        return Estimates(self.task, link, recalled, z, unfamiliar, outside, None)

    def standardise(self, rows: Floats) -> tuple[Floats, Floats | None]:
        """The columns that the members read, and the link's variance owed to estimated gaps in them."""
        z, gaps = self.columns.read(rows)
        return z, self.gaps.estimate(z, gaps)

    def remembering(self, samples: Cohort) -> Self:
        """The model as trained, with these samples in its kernel memory. Nothing is refitted."""
        if len(samples) == 0:
            return replace(self, appended=None)
        trained = self.ensemble.memory
        added, slots = merge(self._memory_of(samples), MOST_APPENDED_POINTS)
        owners = Owners.of(samples.groups, slots + len(trained.points))
        return replace(self, appended=Appended(samples, trained.joined(added), owners))

    def _memory_of(self, samples: Cohort) -> Memory:
        trained = self.ensemble.memory
        outcomes, outputs = samples.outcomes, trained.targets.shape[1]
        z = self.standardise(samples.rows)[0]
        if self.number is not None:
            # The logarithm has no place for zero, so the least training outcome stands in for it.
            floored = (
                np.where(outcomes > 0, outcomes, self.outcomes.min()) if self.number.logged else outcomes
            )
            return Memory.of(z, targets_of(floored, outputs, self.number.logged), trained.scales)
        # Where training weighted or oversampled a class, a new row of it must weigh as much as an old one.
        counts = np.bincount(self.outcomes.astype(np.int64), minlength=outputs)
        class_weights = np.where(counts > 0, trained.weights @ trained.targets / np.maximum(counts, 1), 1)
        targets = targets_of(outcomes, outputs, logged=False)
        return Memory.of(z, targets, trained.scales, targets @ class_weights)


def _as_numbers(
    scale: NumberScale, link: Floats, recalled: Floats, variance: Floats | None
) -> tuple[Floats, Floats, Floats]:
    widening = 1.0 if variance is None else np.sqrt(1 + variance / scale.variance)[:, None]
    numbers = np.hstack([link, recalled, link + widening * scale.half_width * np.array([-1, 1])])
    if scale.logged:
        numbers = np.exp(numbers)
    return numbers[:, 0], numbers[:, 1], numbers[:, 2:]
