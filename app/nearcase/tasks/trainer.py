"""What training asks of a task: whether a cohort suffices, and what the task itself learns from it."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.kernels.arrays import Floats
from nearcase.kernels.ensemble import Ensemble
from nearcase.kernels.newton import Observations

if TYPE_CHECKING:
    from nearcase.tasks.task import Task

SomeTask = TypeVar("SomeTask", bound="Task")


class TaskTrainer(ABC, Generic[SomeTask]):
    def __init__(self, task: SomeTask) -> None:
        self.task = task

    @abstractmethod
    def check_enough(self, cohort: Cohort) -> None:
        """Raises InvalidInput unless the outcomes vary enough to be learnt."""

    @abstractmethod
    def limiting_group(self, cohort: Cohort) -> tuple[str, int]:
        """The name of the group that limits a model's precision, and its number of patients."""

    @abstractmethod
    def severity_regression(self, cohort: Cohort, design: Floats) -> Observations | None:
        """A regression whose link is higher for worse outcomes, if the spec says which those are."""

    def prepare(self, cohort: Cohort, prevalence: float | None, log_outcome: bool) -> SomeTask:
        """The task with what it must know before it can give targets."""
        return self.task

    def competing_targets(self, cohort: Cohort) -> Floats | None:
        """The targets of any second model, whose link becomes a further column. Shape (rows, targets)."""
        return None

    def calibrate(self, cohort: Cohort, held_out: Floats) -> SomeTask:
        """The task with what it learns from the ensemble's held-out link."""
        return self.task

    @abstractmethod
    def is_sound(self, ensemble: Ensemble, training: Cohort) -> bool:
        """Whether a loaded model is one that training could have given."""

    @property
    def assumed_event_rate(self) -> float | None:
        """The event rate that the probabilities assume, for two classes."""
        return None

    def reference_class(self, cohort: Cohort) -> int:
        """The output that a regression sets the others against, where there are several."""
        return 0

    def coefficient(self, change: float) -> float:
        """A change in the link, as papers report it."""
        return float(np.exp(change))


def mean_targets_in(ensemble: Ensemble) -> list[Floats]:
    """The arrays that hold means of the targets: the memory's, and any forest's."""
    return [ensemble.memory.targets] + ([] if ensemble.forest is None else [ensemble.forest.values])
