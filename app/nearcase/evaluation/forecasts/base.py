"""What the forecasts of every task answer for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import sqrt
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import Problem
from nearcase.domain.scores.prediction import Prediction
from nearcase.evaluation.metrics.calibration import CalibrationBin
from nearcase.evaluation.metrics.intervals import Estimate, Z, mean_and_error, symmetric
from nearcase.evaluation.metrics.scored import Scored, Selection, positions_of
from nearcase.kernels.arrays import Floats
from nearcase.tasks.task import Task

# Under this many events, or patients without one, finding no gain or no fault means little.
FEWEST_EVENTS = 10
# Three standard errors, not two, because a steward looks again and again.
STANDARD_ERRORS = 3.0
# In the link. In the logit, it is a risk of 0.20 that should be 0.25.
SMALLEST_FAULT = 0.25
# Outcomes that all go one way, at a chance under this, are not those of consecutive patients.
SMALLEST_CHANCE = 0.001

Judged = TypeVar("Judged", bound=Task)
Figures = TypeVar("Figures", covariant=True)


@dataclass(frozen=True)
class Outline:
    """An upload's figures before or after: each task adds a few of its own."""

    calibration: tuple[CalibrationBin, ...] = ()
    # Each figure that the rows could give, by its name, with its 95% interval.
    intervals: dict[str, Estimate] = field(default_factory=dict)


class Reversal(NamedTuple):
    """A way in which the outcomes may have been turned round."""

    # How much likelier they would be then.
    log_odds: float
    message: str


@dataclass(frozen=True, eq=False)
class Forecasts(Scored, ABC, Generic[Judged, Figures]):
    """`predicted` has a row of the task's own figures for each case, and `outcomes` are a cohort's."""

    # The trained task, and the rows that it learnt from.
    task: Judged = field(kw_only=True)
    training: Cohort = field(kw_only=True)
    days: Floats | None = field(kw_only=True)

    outline: ClassVar[type[Outline]]
    are_chances: ClassVar[bool] = True
    # What `has_enough` asks for, to end a sentence, and what is short otherwise.
    enough: ClassVar[str]
    counted: ClassVar[str] = "events"

    @classmethod
    def of(cls, task: Judged, training: Cohort, predicted: Floats, cohort: Cohort) -> Self:
        return cls(predicted, cohort.outcomes, cohort.groups, task=task, training=training, days=cohort.days)

    def take(self, selection: Selection) -> Self:
        selection = positions_of(selection)
        return replace(
            self,
            predicted=self.predicted.take(selection, axis=0),
            outcomes=self.outcomes[selection],
            groups=None if self.groups is None else self.groups[selection],
            days=None if self.days is None else self.days[selection],
        )

    @staticmethod
    @abstractmethod
    def from_link(task: Judged, link: Floats, variance: Floats | None) -> Floats:
        """`predicted`, from a model's output."""

    @staticmethod
    @abstractmethod
    def from_receipt(task: Judged, prediction: Prediction) -> Sequence[float] | None:
        """A row of `predicted`, or None if the prediction is not one that this task gives."""

    @staticmethod
    @abstractmethod
    def width(task: Judged) -> int:
        """The length of such a row."""

    @staticmethod
    def in_terms_of(task: Judged, source: Judged, predicted: Floats) -> Floats:
        """Another version's `predicted`, or its values alone, as this task would give them."""
        return predicted

    # Figures

    @abstractmethod
    def figures(self) -> Figures: ...

    @abstractmethod
    def calibration(self, most_bins: int = 10) -> tuple[CalibrationBin, ...]: ...

    @staticmethod
    def caption(task: Judged) -> str:
        """How to read a chart of `calibration`."""
        return "On the dashed line, a risk of 20% means 20 events in 100."

    @property
    @abstractmethod
    def has_enough(self) -> bool:
        """Whether finding no gain, or no fault, means something."""

    @property
    def event_count(self) -> int | None:
        return None

    @property
    def scarce(self) -> str:
        """What there is too little of, where `has_enough` is false."""
        if self.event_count is None or max(self.event_count, len(self) - self.event_count) < FEWEST_EVENTS:
            return "patients"
        return "events" if self.event_count < FEWEST_EVENTS else "patients without the event"

    @property
    def caveat(self) -> str | None:
        """What these rows cannot show, however well they fit."""
        return None

    @abstractmethod
    def miscalibration(self, margin: float = STANDARD_ERRORS) -> str | None:
        """The fault in plain words, where it is over `margin` standard errors and large enough to matter."""

    @abstractmethod
    def ranking(self) -> Estimate | None:
        """An AUC that says how well patients are told apart, whatever the level of the forecasts."""

    # Before and after an upload

    @property
    def loss_name(self) -> str:
        return "Brier score"

    @property
    @abstractmethod
    def losses(self) -> Floats:
        """Each row's part in the figure that decides the verdict. Lower is better."""

    def least_error(self, before: Self) -> float:
        """The standard error of the change if the truth lay halfway between the two forecasts."""
        return 0.0

    def change_from(self, before: Self) -> Estimate:
        """The mean loss minus that before, so a gain is negative."""
        change = symmetric(*mean_and_error(before, self.losses - before.losses))
        if self.has_enough:
            return change
        # The rows cannot show the cost of an outcome that hardly occurs in them, so the interval is at least
        # as wide as where neither model is better.
        return symmetric(change.value, max(self.least_error(before), (change.high - change.value) / Z))

    def brier_change_from(self, before: Self) -> Estimate | None:
        return self.change_from(before)

    # Mistakes in an upload

    @staticmethod
    def go_one_way(outcomes: Floats) -> bool:
        return len(np.unique(outcomes)) == 1

    @abstractmethod
    def one_sided_log_chance(self) -> float:
        """The log chance that the outcomes would go one way, given that these do."""

    @property
    def one_sided_in_words(self) -> str:
        return "every row of this site would have the same outcome"

    @property
    def is_selected(self) -> bool:
        """Whether the outcomes look recorded for only those patients who had an event."""
        return False

    def other_unit(self, earlier: Cohort) -> Problem | None:
        """Why the outcome looks to be in another unit than in the site's earlier samples, or in training."""
        return None

    @abstractmethod
    def reversals(self) -> Iterator[Reversal]: ...


def is_off(
    scored: Scored, term: Floats, residuals: Floats, variances: Floats, margin: float, doubt: float = 0.0
) -> bool:
    """The score test for adding this term to the link, with a first estimate of its coefficient.

    `doubt` is the variance that the coefficient has even where the model is right.
    """
    slopes, information = term * residuals, float(term**2 @ variances)
    # The model's own variance holds where events are few; the one by patient, where patients come again.
    error = max(sqrt(information + doubt * information**2), scored.standard_error(slopes - slopes.mean()))
    return bool(abs(slopes.sum()) > max(margin * error, SMALLEST_FAULT * information))


def wrong_slope(
    scored: Scored, links: Floats, residuals: Floats, variances: Floats, margin: float
) -> str | None:
    """The word "extreme" or "timid", where the links are spread too widely or too narrowly."""
    if np.ptp(links) == 0:
        return None
    spread = links - np.average(links, weights=variances)
    if not is_off(scored, spread, residuals, variances, margin):
        return None
    return "extreme" if spread @ residuals < 0 else "timid"
