"""What two classes and several have in common. Targets are one-hot, with a column for each class."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.kernels.arrays import Floats
from nearcase.kernels.ensemble import Ensemble
from nearcase.kernels.grnn import Memory
from nearcase.kernels.likelihood import Likelihood
from nearcase.kernels.newton import Bernoulli, Observations
from nearcase.tasks.task import Task
from nearcase.tasks.trainer import TaskTrainer, mean_targets_in

# The share of every mean that is spread evenly over the classes, so that no member is ever certain.
SMOOTHING = 0.004
# The logistic curve is close to a normal one of this variance.
LOGISTIC_VARIANCE = 8 / np.pi

SomeClasses = TypeVar("SomeClasses", bound="Classes")


class Categorical(Likelihood):
    """The link is each class's log-probability, up to a constant in each row."""

    family = Bernoulli()

    def loss_and_slope(self, link: Floats, targets: Floats) -> tuple[float, Floats]:
        probabilities = self.mean_of(link)
        likelihoods = np.maximum(np.vecdot(probabilities, targets), np.finfo(np.float64).tiny)
        return -float(np.log(likelihoods).sum()), probabilities - targets

    def link_of(self, means: Floats) -> Floats:
        return np.asarray(np.log(means * (1 - SMOOTHING) + SMOOTHING / means.shape[1]))

    def mean_of(self, link: Floats) -> Floats:
        odds = np.exp(link - link.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def slope_by_mean(self, by_link: Floats, means: Floats) -> Floats:
        return by_link * ((1 - SMOOTHING) / np.exp(self.link_of(means)))

    def levels(self, targets: Floats) -> Floats:
        return np.asarray(targets.argmax(axis=1), dtype=np.float64)

    def balance(self, targets: Floats) -> Floats:
        return np.asarray(len(targets) / targets.shape[1] / (targets @ targets.sum(axis=0)))

    def free_targets(self, targets: Floats) -> Floats:
        """Of two classes one column says it all. Of more, each is learnt against the rest."""
        return targets[:, 1:] if targets.shape[1] == 2 else targets

    def regressions_by_output(
        self, design: Floats, targets: Floats, reference: int
    ) -> dict[int, Observations]:
        """Each class against the reference, on the rows of those two (Begg and Gray 1984)."""
        return {
            at: Observations(self.family, design, own, np.zeros(len(own)), own + targets[:, reference])
            for at, own in enumerate(targets.T)
            if at != reference
        }

    def all_scores(self, free_scores: Floats) -> Floats:
        return np.hstack([-free_scores, free_scores]) if free_scores.shape[1] == 1 else free_scores

    def link_of_scores(self, scores: Floats) -> Floats:
        return -np.logaddexp(0, -scores)

    def contrasts(self, link: Floats) -> Floats:
        """Their variances add up to that of the logit between two classes, averaged over the pairs."""
        return np.asarray((link - link.mean(axis=1, keepdims=True)) * np.sqrt(2 / (link.shape[1] - 1)))

    def spread_of(self, link: Floats) -> float:
        return super().spread_of(2 * (link - link.mean(axis=1, keepdims=True)))


class ClassTrainer(TaskTrainer[SomeClasses]):
    def is_sound(self, ensemble: Ensemble, training: Cohort) -> bool:
        are_shares = all(((part >= 0) & (part <= 1 + SMOOTHING)).all() for part in mean_targets_in(ensemble))
        return are_shares and bool(np.isin(training.outcomes, np.arange(self.task.outputs)).all())

    def _patients_by_class(self, cohort: Cohort) -> list[int]:
        return [cohort.patients(cohort.outcomes == position) for position in range(self.task.outputs)]


@dataclass(frozen=True, eq=False)
class Classes(Task):
    likelihood = Categorical()

    @property
    def outputs(self) -> int:
        return len(self.outcome.classes)

    def targets(self, cohort: Cohort) -> Floats:
        return np.equal(cohort.outcomes[:, None], np.arange(self.outputs)).astype(np.float64)

    def memory_entries(self, samples: Cohort, training: Cohort, memory: Memory) -> tuple[Floats, Floats]:
        # Where training weighted or oversampled a class, a new row of it must weigh as much as an old one.
        counts, targets = self.targets(training).sum(axis=0), self.targets(samples)
        class_weights = np.where(counts > 0, memory.weights @ memory.targets / np.maximum(counts, 1), 1)
        return targets, targets @ class_weights

    def reference(self, link: Floats) -> Floats:
        return link

    def served_link(self, link: Floats, variance: Floats | None) -> Floats:
        # Averaging the risk over all that the gaps might hold flattens the logit (MacKay 1992).
        return link if variance is None else link / np.sqrt(1 + variance / LOGISTIC_VARIANCE)[:, None]
