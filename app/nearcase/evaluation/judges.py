"""One judge for each task: the figures, the baseline and the evidence that suit its predictions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Outcome, TaskKind, TierCutoffs
from nearcase.evaluation.metrics.cutoffs import youden_threshold
from nearcase.evaluation.metrics.follow_up import FollowedUp, FollowUpEvidence, follow_up_evidence
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.metrics.numbers import agreement_curve, coverage, number_performance
from nearcase.evaluation.metrics.risk import (
    any_class_but,
    auc_difference,
    class_performance,
    one_against_rest,
    performance,
    squared_error_difference,
)
from nearcase.evaluation.metrics.sample_size import needed_for_follow_up, needed_for_numbers, needed_for_risks
from nearcase.evaluation.metrics.scored import Scored
from nearcase.evaluation.model_card import (
    ClassEvidence,
    Contrast,
    Figures,
    NumberEvidence,
    class_evidence,
)
from nearcase.kernels.arrays import Bools, Floats
from nearcase.tasks import task_of
from nearcase.tasks.number import COVERAGE, Number
from nearcase.tasks.several_classes import SeveralClasses
from nearcase.tasks.task import Task
from nearcase.tasks.time_to_event import CENSORED, COMPETING, EVENT, LEAST_REACHING, TimeToEvent
from nearcase.tasks.two_classes import TwoClasses

SUSPECT_PROBABILITY = 0.25
SUSPECT_ODDS_RATIO = 0.5
SUSPECT_DEVIATIONS = 2.5

Judged = TypeVar("Judged", bound=Task)


class Surprises(NamedTuple):
    # In multiples of the least that is suspect.
    severities: Floats
    reasons: list[str]


def unlikely(names: Sequence[str], by_class: Floats, outcomes: Floats) -> Surprises:
    labels = outcomes.astype(np.intp)
    chances, priors = by_class[np.arange(len(labels)), labels], np.bincount(labels)[labels] / len(labels)
    # A rare event is unlikely for nearly everyone, so a label must also be less likely here than overall.
    stands_out = chances * (1 - priors) < SUSPECT_ODDS_RATIO * (1 - chances) * priors
    reasons = [
        f'Label contradicted: similar rows give "{names[label]}" a probability of {chance:.2g}'
        for label, chance in zip(labels, chances, strict=True)
    ]
    return Surprises(stands_out * np.log(chances) / np.log(SUSPECT_PROBABILITY), reasons)


def far_off(errors: Floats) -> Surprises:
    deviations = errors / (robust_spread(errors) or 1.0)
    reasons = [
        f"Outcome contradicted: it is {abs(deviation):.1f} standard deviations "
        f"{'above' if deviation > 0 else 'below'} what similar rows suggest"
        for deviation in deviations
    ]
    return Surprises(np.abs(deviations) / SUSPECT_DEVIATIONS, reasons)


def robust_spread(values: Floats) -> float:
    """A standard deviation that a few wild values cannot inflate, and so hide behind."""
    return float(np.clip(values, *np.quantile(values, [0.02, 0.98], method="nearest")).std() or values.std())


@dataclass(frozen=True)
class Judge(ABC, Generic[Judged]):
    task: Judged

    # The usual model that ours is held against.
    baseline: ClassVar[str] = "logistic regression"

    def scored(self, values: Floats, cohort: Cohort) -> Scored:
        return Scored(values, cohort.outcomes, cohort.groups)

    @abstractmethod
    def figures(self, scored: Scored) -> Figures: ...

    @abstractmethod
    def surprises(self, scored: Scored) -> Surprises:
        """How far each row's outcome is at odds with its prediction."""

    @abstractmethod
    def patients_needed(self, columns: int, held_out: Scored) -> int:
        """The sample size for so many columns, by Riley et al. (2020)."""

    def uninformed(self, cohort: Cohort) -> Scored:
        """The same prediction for every row, which stands in where none is held out."""
        return self.scored(np.full(len(cohort), 0.5), cohort)

    def classes(self, cohort: Cohort) -> dict[str, Bools]:
        """The rows of each class."""
        return {each.name: cohort.outcomes == at for at, each in enumerate(self.task.outcome.classes)}

    def endings(self, cohort: Cohort) -> dict[str, Bools]:
        """The rows by how their follow-up stood at the horizon."""
        return {}

    @property
    def limits(self) -> tuple[str, ...]:
        """What a model of this task cannot say, beyond what none can."""
        return ()

    def check_can_judge(self, cohort: Cohort) -> None:
        """Raises InvalidInput where these rows cannot give the figures."""

    def contrast(self, model: Scored, other: Scored) -> Contrast:
        differences = squared_error_difference(model, other), self._auc_difference(model, other)
        return Contrast(self.figures(model), self.figures(other), *differences)

    def risks(self, scored: Scored) -> Scored | None:
        """The risks that set the tiers, beside their events."""
        return None

    def youden_threshold(self, held_out: Floats, cohort: Cohort) -> float | None:
        """The best single cut-off for a held-out served link."""
        return None

    def by_class(self, model: Scored, baseline: Scored) -> tuple[ClassEvidence, ...]:
        return ()

    def agreement(self, model: Scored, baseline: Scored, bounds: Floats | None) -> NumberEvidence | None:
        return None

    def over_time(self, model: Scored, cutoffs: TierCutoffs) -> FollowUpEvidence | None:
        return None

    def _auc_difference(self, model: Scored, other: Scored) -> Estimate | None:
        return None


class TwoClassJudge(Judge[TwoClasses]):
    def figures(self, scored: Scored) -> Figures:
        return performance(scored)

    def surprises(self, scored: Scored) -> Surprises:
        names = [category.name for category in self.task.outcome.classes]
        return unlikely(names, np.column_stack([1 - scored.predicted, scored.predicted]), scored.outcomes)

    def risks(self, scored: Scored) -> Scored:
        return scored

    def patients_needed(self, columns: int, held_out: Scored) -> int:
        return needed_for_risks(columns, held_out)

    def youden_threshold(self, held_out: Floats, cohort: Cohort) -> float | None:
        return youden_threshold(self.scored(self.task.values(held_out), cohort))

    def _auc_difference(self, model: Scored, other: Scored) -> Estimate | None:
        return auc_difference(model, other)


class SeveralClassJudge(Judge[SeveralClasses]):
    def figures(self, scored: Scored) -> Figures:
        return class_performance(scored)

    def surprises(self, scored: Scored) -> Surprises:
        return unlikely(self.task.names, scored.predicted, scored.outcomes)

    def risks(self, scored: Scored) -> Scored | None:
        return None if self.task.healthy is None else any_class_but(scored, self.task.healthy)

    def patients_needed(self, columns: int, held_out: Scored) -> int:
        """The paper has no rule for several classes, so this is the most that one needs against the rest."""
        present = np.unique(held_out.outcomes).astype(np.intp).tolist()
        return max(needed_for_risks(columns, one_against_rest(held_out, each)) for each in present)

    def uninformed(self, cohort: Cohort) -> Scored:
        return self.scored(np.full((len(cohort), self.task.outputs), 1 / self.task.outputs), cohort)

    def by_class(self, model: Scored, baseline: Scored) -> tuple[ClassEvidence, ...]:
        return class_evidence(self.task.names, model, baseline)


class NumberJudge(Judge[Number]):
    baseline = "linear regression"

    def figures(self, scored: Scored) -> Figures:
        return number_performance(scored)

    def surprises(self, scored: Scored) -> Surprises:
        return far_off(scored.outcomes - scored.predicted)

    def patients_needed(self, columns: int, held_out: Scored) -> int:
        return needed_for_numbers(columns, held_out)

    def agreement(self, model: Scored, baseline: Scored, bounds: Floats | None) -> NumberEvidence:
        assert bounds is not None
        held = coverage(model, bounds, COVERAGE)
        return NumberEvidence(held, agreement_curve(model), agreement_curve(baseline))


class FollowUpJudge(Judge[TimeToEvent]):
    """Judges the risk by the horizon as that of two classes, with rows weighted to allow for censoring."""

    baseline = "Cox regression"

    def scored(self, values: Floats, cohort: Cohort) -> Scored:
        return FollowedUp.of(values, self.task.times(cohort), cohort.outcomes, cohort.groups)

    def figures(self, scored: Scored) -> Figures:
        return performance(scored)

    def surprises(self, scored: Scored) -> Surprises:
        names = [f"{event} within {self.task.horizon}" for event in ("no event", "an event")]
        found = unlikely(names, np.column_stack([1 - scored.predicted, scored.predicted]), scored.outcomes)
        return Surprises(found.severities * (scored.shares > 0), found.reasons)

    def risks(self, scored: Scored) -> Scored:
        return scored

    def patients_needed(self, columns: int, held_out: Scored) -> int:
        assert isinstance(held_out, FollowedUp)
        return needed_for_follow_up(columns, held_out)

    def check_can_judge(self, cohort: Cohort) -> None:
        if (reaching := cohort.patients(self.task.times(cohort) >= 1)) < LEAST_REACHING:
            raise InvalidInput(
                f"Too few patients reach the horizon of {self.task.horizon} to judge the risk by then: "
                f"{reaching} are still followed, and {LEAST_REACHING} are needed. Check the unit of the "
                "times. An upload's dry run judges each patient over their own follow-up."
            )

    def classes(self, cohort: Cohort) -> dict[str, Bools]:
        return {}

    def endings(self, cohort: Cohort) -> dict[str, Bools]:
        times, horizon = self.task.times(cohort), self.task.horizon
        event, competing = ((cohort.outcomes == cause) & (times <= 1) for cause in (EVENT, COMPETING))
        censored = (cohort.outcomes == CENSORED) & (times < 1)
        return {
            f"Event within {horizon}": event,
            **({"Competing event first": competing} if COMPETING in self.task.causes else {}),
            f"Followed for {horizon} without one": ~(event | competing | censored),
            "Censored before then": censored,
        }

    @property
    def limits(self) -> tuple[str, ...]:
        competing = (
            "The risk allows for the competing events: it is lower for a patient likely to have one first."
            if COMPETING in self.task.causes
            else "It knows of no competing event. If one, such as death from another cause, was recorded as "
            "censored, the risks are too high: train again with --competing."
        )
        return (
            f"The score is the risk within {self.task.horizon} of the visit. It says nothing of later.",
            "It assumes that patients whose follow-up stopped early went on to fare like those who stayed.",
            competing,
        )

    def over_time(self, model: Scored, cutoffs: TierCutoffs) -> FollowUpEvidence:
        assert isinstance(model, FollowedUp)
        return follow_up_evidence(model, cutoffs, self.task.horizon)

    def _auc_difference(self, model: Scored, other: Scored) -> Estimate | None:
        return auc_difference(model, other)


_JUDGES: dict[TaskKind, type[Judge[Any]]] = {
    TaskKind.TWO_CLASSES: TwoClassJudge,
    TaskKind.SEVERAL_CLASSES: SeveralClassJudge,
    TaskKind.NUMBER: NumberJudge,
    TaskKind.TIME_TO_EVENT: FollowUpJudge,
}


def judge_of(outcome: Outcome) -> Judge[Task]:
    return _JUDGES[outcome.task](task_of(outcome))
