"""A model that started from another: that one's score, corrected and mixed with a model of the new rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.layout import flatten
from nearcase.bundle.model import Model
from nearcase.bundle.predictor import Output, Predictor
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.spec import Spec
from nearcase.kernels.arrays import Axes, Bools, Floats, Ints
from nearcase.tasks.task import Task

# The prefix of the mix's arrays in a bundle.
MIX = "mix/"
# A score passes through each start in turn, and training may refit each.
MOST_STARTS = 3


@dataclass(frozen=True, eq=False)
class Mix:
    """The weights that make each of the task's site links."""

    intercept: Annotated[Floats, Axes("links")]
    of_start: Annotated[Floats, Axes("links")]
    of_own: Annotated[Floats, Axes("links")]
    slopes: Annotated[Floats, Axes("columns links")]

    def link(self, task: Task, start: Floats, own: Floats, z: Floats) -> Floats:
        """The mixed link, shaped as `own`. Where the start's portable link is NaN, `own` stands alone."""
        theirs, ours = task.site_links(task.adopted(start, own)), task.site_links(own)
        mixed = self.intercept + self.of_start * theirs + self.of_own * ours + z @ self.slopes
        return task.from_site_links(np.where(np.isnan(mixed), ours, mixed))


@dataclass(frozen=True, eq=False)
class StartedModel:
    """Its rows, columns and kernel memory are those of `own`, the model of the new rows alone."""

    own: Model
    start: Bundle
    # Where each of the start's features lies among this model's.
    shared: Ints
    mix: Mix

    @property
    def task(self) -> Task:
        return self.own.task

    @property
    def training(self) -> Cohort:
        return self.own.training

    @property
    def effective_sample_size(self) -> float:
        return self.own.effective_sample_size

    @property
    def remembered(self) -> Cohort:
        return self.own.remembered

    @property
    def scales(self) -> Floats:
        return self.own.scales

    @property
    def start_version(self) -> str:
        return self.start.version

    def arrays(self) -> dict[str, NDArray[Any]]:
        return self.own.arrays() | dict(flatten(self.mix, MIX))

    def standardise(self, cases: EncodedCases) -> tuple[Floats, Floats | None]:
        return self.own.standardise(cases)

    def predict(self, cases: EncodedCases, leave_out: Ints | None = None) -> Output:
        own = self.own.predict(cases, leave_out)
        start = self.start.model.predict(cases.select(self.shared))
        link = self.mix.link(own.task, start.task.portable(start.link), own.link, own.z)
        outside = own.outside.copy()
        outside[:, self.shared] |= start.outside & self._known_only_to_the_start
        return replace(own, link=link, outside=outside, unfamiliar=own.unfamiliar | outside.any(axis=1))

    def with_samples(self, samples: Cohort) -> Self:
        return replace(self, own=self.own.with_samples(samples))

    @cached_property
    def _known_only_to_the_start(self) -> Bools:
        return np.isin(self.shared, self.own.columns.source, invert=True)


def shared_positions(start: Spec, spec: Spec) -> Ints:
    """Where each of the start's features lies among the spec's, of shape (start's features,)."""
    names = [feature.name for feature in spec.features]
    return np.array([names.index(feature.name) for feature in start.features], dtype=np.int64)


def count_starts(model: Predictor) -> int:
    """The number of earlier models that this one is built on."""
    return 1 + count_starts(model.start.model) if isinstance(model, StartedModel) else 0
