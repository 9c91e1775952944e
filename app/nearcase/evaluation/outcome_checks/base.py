"""What the checks of every task answer for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from scipy.special import pdtr, pdtrc

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import Problem
from nearcase.evaluation.evaluators.base import FEWEST_EVENTS
from nearcase.evaluation.metrics.predictions import Rows
from nearcase.kernels.arrays import Floats

# Outcomes that all go one way, at a chance under this, are not those of consecutive patients.
SMALLEST_CHANCE = 0.001
# An honest hospital's events, over those expected, seldom lie outside these. A referral centre's are high.
LEAST_RATIO, MOST_RATIO = 0.3, 5

SomeEvaluator = TypeVar("SomeEvaluator")


class Reversal(NamedTuple):
    """A way in which the outcomes may have been turned round."""

    # How much likelier they would be then.
    log_odds: float
    message: str


class EventCounts(NamedTuple):
    observed: float
    expected: float

    @property
    def are_far_apart(self) -> bool:
        observed, expected = self
        if observed < LEAST_RATIO * expected:
            return bool(pdtr(observed, expected) < SMALLEST_CHANCE)
        is_many = observed >= max(MOST_RATIO * expected, FEWEST_EVENTS)
        return bool(is_many and pdtrc(observed - 1, expected) < SMALLEST_CHANCE)

    def __str__(self) -> str:
        decimals = int(self.expected < 2)
        return f"{self.observed:,.0f}, where about {self.expected:,.{decimals}f} are expected"


class Contradictions(NamedTuple):
    # In multiples of the least that is suspect. Shape (rows,).
    severities: Floats
    reasons: list[str]


@dataclass(frozen=True)
class OutcomeChecks(ABC, Generic[SomeEvaluator, Rows]):
    evaluator: SomeEvaluator

    def is_one_sided(self, outcomes: Floats) -> bool:
        """Whether a cohort's outcomes all go one way."""
        return len(np.unique(outcomes)) == 1

    @abstractmethod
    def one_sided_log_chance(self, rows: Rows) -> float:
        """The log chance that the outcomes would go one way, given that these do."""

    def describe_one_sided(self, rows: Rows) -> str:
        """A clause that says which way the outcomes all go."""
        return "every row of this site would have the same outcome"

    def has_only_events(self, rows: Rows) -> bool:
        """Whether the outcomes look recorded for only those patients who had an event."""
        return False

    def event_counts(self, rows: Rows) -> EventCounts | None:
        """The events that the rows have, and that their predictions expect. None for a task without any."""
        return None

    def describe_wrong_level(self, rows: Rows) -> str | None:
        """A clause that says how the outcomes' level is far from the predictions', if it is."""
        counts = self.event_counts(rows)
        return f"the events number {counts}" if counts and counts.are_far_apart else None

    def find_other_unit(self, rows: Rows, earlier: Cohort) -> Problem | None:
        """Why the outcome looks to be in another unit than in the site's earlier samples, or in training."""
        return None

    @abstractmethod
    def reversals(self, rows: Rows) -> Iterator[Reversal]:
        """Each way in which the outcomes could be reversed, likely or not."""

    @abstractmethod
    def contradictions(self, rows: Rows) -> Contradictions:
        """How far each row's outcome is at odds with its prediction."""
