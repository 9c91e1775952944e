"""How a kind of target is learnt. Every member works through this, and never asks which kind it has."""

from abc import ABC, abstractmethod

import numpy as np

from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.newton import Family, Observations


class Likelihood(ABC):
    """Three scales meet here, each an array with a row for each case.

    *Targets* are what happened, and *means* are averages of them, as a kernel or a leaf gives. The *link* is
    the scale on which members are added up. *Scores* are what a regression's straight lines give.
    """

    # The distribution of one column of `free_targets`, before a regression has seen it.
    family: Family
    # The fewest rows in a leaf of the blend's forest.
    least_in_a_leaf = 3

    def outputs(self, targets: Floats) -> int:
        """The number of columns in the link."""
        return int(targets.shape[1])

    @abstractmethod
    def loss_and_slope(self, link: Floats, targets: Floats) -> tuple[float, Floats]:
        """The negative log-likelihood, and its gradient, which is shaped as the link."""

    @abstractmethod
    def link_of(self, means: Floats) -> Floats:
        """The link, of shape (rows, outputs), from means of shape (rows, targets)."""

    @abstractmethod
    def mean_of(self, link: Floats) -> Floats:
        """What a link predicts, of shape (rows, outputs)."""

    @abstractmethod
    def slope_by_mean(self, by_link: Floats, means: Floats) -> Floats:
        """The gradient by the means, and shaped as they are, from that by the link."""

    @abstractmethod
    def levels(self, targets: Floats) -> Floats:
        """A number that is alike for like outcomes, of shape (rows,). Folds share these out evenly."""

    def bands(self, targets: Floats) -> Ints:
        """A few groups of like outcomes, for methods that need classes. Shape (rows,)."""
        return self.levels(targets).astype(np.int64)

    def balance(self, targets: Floats) -> Floats:
        """Row weights under which a rare outcome counts as much as a common one. Shape (rows,)."""
        return np.ones(len(targets))

    def units(self, targets: Floats) -> tuple[float, float]:
        """The centre and spread that standardise the targets and the link, so that priors fit any unit."""
        return 0.0, 1.0

    def free_targets(self, targets: Floats) -> Floats:
        """The standardised columns that a tree or a regression learns, with none that the others imply."""
        centre, spread = self.units(targets)
        return (targets - centre) / spread

    def observed(self, targets: Floats) -> Floats:
        """The standardised columns that say what happened, which a leaking feature would give away."""
        return self.free_targets(targets)

    def regressions(self, design: Floats, targets: Floats) -> list[Observations]:
        """A regression for each free target, on a design whose first column is its intercept."""
        return [Observations.of(self.family, design, target) for target in self.free_targets(targets).T]

    def regressions_by_output(
        self, design: Floats, targets: Floats, reference: int
    ) -> dict[int, Observations]:
        """Regressions whose scores are the link's own columns. That of a `reference` class stays 0."""
        return dict(enumerate(self.regressions(design, targets)))

    def information(self, observations: Observations, weights: Floats, targets: Floats) -> Floats:
        """The curvature of such a regression's negative log likelihood, of shape (weights, weights)."""
        return observations.gradient_and_curvature(weights, 0.0)[1]

    def all_scores(self, free_scores: Floats) -> Floats:
        """Scores of shape (rows, outputs), from a column for each free target."""
        return free_scores

    def link_of_scores(self, scores: Floats) -> Floats:
        """The link of a regression's scores, and shaped as they are."""
        return scores

    def contrasts(self, link: Floats) -> Floats:
        """The part of a link that moves a prediction, scaled so that its columns' variances add up."""
        return link

    def spread_of(self, link: Floats) -> float:
        """How far a link varies between patients, as a standard deviation."""
        return float(np.sqrt(link.var(axis=0).mean()))
