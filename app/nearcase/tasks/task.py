"""What every task answers for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from nearcase.domain import wording
from nearcase.domain.cases.case import Value
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.cases.missing import is_missing_code
from nearcase.domain.cases.values import ValueReader, value_reader
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.outcomes.timing import Timing
from nearcase.domain.scores.prediction import (
    DECIMALS,
    LEAST_PROBABILITY,
    CurvePoint,
    Interval,
    Prediction,
    Remarks,
    SimilarCases,
)
from nearcase.domain.scores.trend import Course, course_of_risk
from nearcase.domain.spec import Category, Feature, Kind, Outcome, TierCutoffs
from nearcase.domain.spec.horizon import Horizon
from nearcase.kernels.arrays import NOT_STORED, Floats
from nearcase.kernels.ensemble import Ensemble
from nearcase.kernels.grnn import Memory
from nearcase.kernels.likelihood import Likelihood
from nearcase.kernels.newton import Family, Observations

# A model misses more of a patient's own risk, the further its link lies from 0: this much of its square.
FAR_OUT = 0.012
# The ends of a 90% interval, in standard deviations.
_REACH = np.array([-1.645, 1.645])
# Keys of an outcome that only one task has.
_OWN_KEYS = {
    "healthy_class": "healthy_class must name one of three or more classes.",
    "direction": "only a number has a direction.",
    "time_column": "only time to an event has a time_column.",
    "time_unit": "only time to an event has a time_unit.",
}


class SiteTarget(NamedTuple):
    """What a site's samples say of one site link. The offsets are added to that link."""

    family: Family
    outcomes: Floats
    offsets: Floats
    # How large a feature's effect on this link tends to be, beside its effect on a logit.
    effect_size: float = 1.0


@dataclass(frozen=True, eq=False)
class Task(ABC):
    """A spec's outcome, from its cells to its predictions. A subclass's own fields are what training learns,
    and a bundle stores them under their names.

    *Outcomes* are a cohort's. A *link* is the ensemble's after `served_link`, and *values* are what it means.
    """

    outcome: Outcome = field(metadata=NOT_STORED)

    likelihood: ClassVar[Likelihood]
    column_kind: ClassVar[Kind] = Kind.CATEGORY
    # The kind that the column is read as where a spec states this task and no classes. None infers it.
    stated_kind: ClassVar[Kind | None] = None
    # Which of the options that only some tasks take apply to this one.
    options: ClassVar[frozenset[str]]
    # Ends a sentence about moves in the level, where their unit needs saying.
    change_unit: ClassVar[str] = ", in percentage points"

    # The spec

    @classmethod
    def ordered(
        cls, classes: tuple[Category, ...], event: str | None, competing: Sequence[str]
    ) -> tuple[Category, ...]:
        """The classes as the outcome keeps them, from a spec file's `classes`, `event` and `competing`."""
        if event is not None:
            raise InvalidInput.of(Problem("only an outcome of two classes has an event.", "outcome.event"))
        return classes

    @property
    def event(self) -> str | None:
        return None

    @property
    def competing(self) -> list[str]:
        """The classes that end follow-up in another event."""
        return []

    def faults(self) -> Iterator[str]:
        """What is wrong with the outcome's keys."""
        return self._misplaced(*_OWN_KEYS)

    def _misplaced(self, *keys: str) -> Iterator[str]:
        return (_OWN_KEYS[key] for key in keys if getattr(self.outcome, key) is not None)

    # Reading outcomes

    @cached_property
    def column(self) -> Feature:
        """The outcome as a feature, since its column is matched and its cells are read as a feature's are."""
        outcome = self.outcome
        return Feature(
            outcome.column,
            self.column_kind,
            outcome.label,
            outcome.aliases,
            unit=outcome.unit,
            minimum=outcome.minimum,
            maximum=outcome.maximum,
            categories=outcome.classes,
            missing=outcome.missing,
        )

    def read(self, raw: object) -> Value:
        """A sample's outcome, from a cell or a JSON value. Raises InvalidInput."""
        try:
            if raw is None or raw == "" or is_missing_code(raw, self.column):
                raise InvalidInput("the outcome is missing. Fill it in, or leave this patient out.")
            return self._reader(raw)
        except InvalidInput as error:
            raise InvalidInput.of(Problem(error.message, self.outcome.column)) from None

    @cached_property
    def _reader(self) -> ValueReader:
        return value_reader(self.column)

    def written(self, outcome: Value) -> Value:
        """A sample's outcome as its column would hold it."""
        return outcome

    @cached_property
    def timing(self) -> Timing:
        """When a site's outcomes start to count."""
        return Timing(Horizon.parse(self.outcome.horizon))

    # Training

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The number of columns in the ensemble's link."""

    @property
    def axes(self) -> dict[str, int]:
        """The lengths that it sets for the axes of a model's arrays."""
        return {"outputs": self.outputs, "targets": self.outputs}

    @abstractmethod
    def check_enough(self, cohort: Cohort) -> None:
        """Raises InvalidInput unless the outcomes vary enough to be learnt."""

    @abstractmethod
    def scarcest(self, cohort: Cohort) -> tuple[str, int]:
        """The name of the group that limits a model's precision, and its number of patients."""

    @abstractmethod
    def harm(self, cohort: Cohort, design: Floats) -> Observations | None:
        """A regression whose link is higher for worse outcomes, if the spec says which those are."""

    def prepared(self, cohort: Cohort, prevalence: float | None, log_outcome: bool) -> Self:
        """The task with what it must know before it can give targets."""
        return self

    @abstractmethod
    def targets(self, cohort: Cohort) -> Floats: ...

    def competing_targets(self, cohort: Cohort) -> Floats | None:
        """The targets of a second model, whose link becomes a further column."""
        return None

    def calibrated(self, cohort: Cohort, held_out: Floats) -> Self:
        """The task with what it learns from the ensemble's held-out link."""
        return self

    @abstractmethod
    def is_sound(self, ensemble: Ensemble, training: Cohort) -> bool:
        """Whether a loaded model is one that training could have given."""

    @property
    def assumed_event_rate(self) -> float | None:
        return None

    # Starting from an equation, for a task with that among its options

    def for_equation(self, samples: Cohort, risks: Floats) -> Self:
        """The task with what an equation leaves unsaid, taken from a site's samples and their risks by it."""
        return self

    def link_of_risks(self, risks: Floats) -> Floats:
        """The link whose values are these risks."""
        raise NotImplementedError

    # Starting from another model of the same outcome

    def portable(self, link: Floats) -> Floats:
        """The link in terms that do not depend on what this task learnt."""
        return link

    def adopted(self, portable: Floats, own: Floats) -> Floats:
        """A portable link as one of this task's. `own` supplies any column that it lacks."""
        return portable

    # A regression's coefficients

    def reference_class(self, cohort: Cohort) -> int:
        """The output that the others are set against, where there are several."""
        return 0

    def coefficient(self, change: float) -> float:
        """A change in the link, as papers report it."""
        return float(np.exp(change))

    def coefficient_name(self, output: int, reference: int) -> str:
        return "Odds ratio"

    # Scoring

    @abstractmethod
    def remembered(self, samples: Cohort, training: Cohort, memory: Memory) -> tuple[Floats, Floats]:
        """The targets and weights with which samples join a trained memory."""

    @abstractmethod
    def served_link(self, link: Floats, variance: Floats | None) -> Floats:
        """The link that a site layer corrects, from the ensemble's and the variance that gaps leave in it."""

    @abstractmethod
    def values(self, link: Floats) -> Floats: ...

    @abstractmethod
    def values_of_means(self, means: Floats) -> Floats:
        """Values straight from the mean targets, with no calibration."""

    def interval_ends(
        self, link: Floats, values: Floats, variance: Floats | None, doubt: Floats | None
    ) -> Floats | None:
        """The low and high end of each row's interval, from the variances owed to gaps and to few rows."""
        if doubt is None:
            return None
        centre = self._risk_link(values)
        variance = doubt + FAR_OUT * centre**2 + (0 if variance is None else variance)
        ends = self._risk_of(centre[:, None] + np.sqrt(variance)[:, None] * _REACH)
        return np.minimum(np.maximum(ends, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)

    @property
    def risk_column(self) -> int | None:
        """Which of the site links sets the risk. None for a task without one."""
        return 0

    def _risk_link(self, values: Floats) -> Floats:
        """The risk on the scale on which its interval is symmetric."""
        return np.log(values / (1 - values))

    def _risk_of(self, risk_link: Floats) -> Floats:
        return 0.5 + 0.5 * np.tanh(risk_link / 2)

    def reference(self, link: Floats) -> Floats:
        """The figures by which a bundle shows that it still scores as it did."""
        return link

    @abstractmethod
    def predictions(
        self, link: Floats, values: Floats, ends: Floats | None, remarks: Sequence[Remarks]
    ) -> list[Prediction]:
        """A typed, rounded result for each row."""

    @property
    @abstractmethod
    def result_columns(self) -> list[str]:
        """The columns of a table of results: `tier`, and the keys of a prediction's `cells()`."""

    # The site layer

    @abstractmethod
    def site_links(self, link: Floats) -> Floats:
        """The columns that a site layer corrects one by one, each on a scale where 1 is a large effect."""

    @abstractmethod
    def site_targets(self, link: Floats, samples: Cohort, training: Cohort) -> list[SiteTarget]:
        """What the samples say of each of those columns."""

    @abstractmethod
    def from_site_links(self, site_links: Floats) -> Floats: ...

    def at_site(self, samples: Cohort, held_out: Callable[[], tuple[Floats, Floats | None]]) -> Self:
        """The task with what it learns from a site's errors.

        `held_out` gives each sample's link and variance, from the site's model without that patient.
        """
        return self

    # Explaining and following

    def curve(self, link: Floats) -> tuple[CurvePoint, ...]:
        """The first row's risk over time."""
        return ()

    def explained(self, values: Floats) -> Floats:
        """One figure for each row, in terms that suit the first row's prediction."""
        return values

    def population_weights(self, training: Cohort) -> Floats:
        """Weights under which the training rows stand for the patients whom the model is meant for."""
        return np.ones(len(training))

    @abstractmethod
    def similar_cases(self, values: Floats, similar: Cohort, weights: Floats) -> SimilarCases:
        """How the `similar` rows fared, in the terms of `explained`."""

    @property
    def has_tiers(self) -> bool:
        return True

    @property
    def has_level(self) -> bool:
        """Whether its predictions have one figure to follow, and to rank patients by."""
        return self.has_tiers

    @property
    def lower_is_worse(self) -> bool:
        return False

    def course(self, before: float, after: float, training: Cohort) -> Course:
        return course_of_risk(before, after)

    # Wording

    @property
    @abstractmethod
    def description(self) -> str: ...

    @property
    def subject(self) -> str:
        """What the score is a chance, or an estimate, of."""
        return self._with_horizon(wording.outcome(self.outcome), "within")

    def level_in_words(self, level: float, cutoffs: TierCutoffs) -> str:
        return wording.risk(level, cutoffs)

    def change_in_words(self, change: float) -> str:
        """The size of a move in the level, without its sign."""
        points = abs(change) * 100
        return f"{points:.{0 if points >= 9.95 else 1}f} points"

    def similar_in_words(self, similar: SimilarCases) -> str:
        return f"{similar.event_rate:.0%} had this outcome"

    def _with_horizon(self, subject: str, preposition: str) -> str:
        horizon = self.outcome.horizon
        return subject if horizon in (None, "present") else f"{subject}, {preposition} {horizon}"


def intervals(ends: Floats | None, count: int) -> list[Interval | None]:
    """The rounded interval of each of so many rows."""
    return [None] * count if ends is None else list(map(Interval, *ends.round(DECIMALS).T.tolist()))
