"""The evidence on a bundle from a table of other patients, in the shape of a model card's `validation`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from nearcase.domain.scores.prediction import Notice
from nearcase.evaluation.metrics.follow_up import FollowUpEvidence
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.metrics.subgroups import Subgroup
from nearcase.evaluation.model_card import ClassEvidence, Figures, NumberEvidence, RiskEvidence

# Fewer leave the figures too loose to act on (Collins, Ogundimu and Altman 2016).
ENOUGH_EVENTS = 100
# On a large table, a fault can be certain and still too small to matter.
NOTABLE_SLOPE = 1.25


class Reason(StrEnum):
    """Why a row is left out. A row has the first that applies."""

    NO_OUTCOME = "no_outcome"
    NOT_SCORED = "not_scored"
    NOT_DUE = "not_due"
    REPEATED = "repeated"
    TRAINED_ON = "trained_on"
    SAME_PATIENT = "same_patient"


_IN_WORDS = {
    Reason.NO_OUTCOME: "they have no outcome, or no time of follow-up",
    Reason.NOT_SCORED: "they cannot be scored",
    Reason.NOT_DUE: "their horizon has not passed",
    Reason.REPEATED: "they repeat another row's visit",
    Reason.TRAINED_ON: "a model was trained on them",
    Reason.SAME_PATIENT: "a model was trained on another row of the patient",
}


@dataclass(frozen=True)
class RowCounts:
    in_table: int
    judged: int
    patients: int
    left_out: dict[Reason, int]

    @property
    def notices(self) -> list[Notice]:
        return [
            Notice(reason, f"Rows left out because {_IN_WORDS[reason]}: {count:,}.")
            for reason, count in self.left_out.items()
            if count
        ]


@dataclass(frozen=True)
class Overall:
    """A difference is the model's figure minus the other's, on the same rows."""

    model: Figures
    other: Figures | None = None
    error_difference: Estimate | None = None
    auc_difference: Estimate | None = None


@dataclass(frozen=True)
class ExternalValidation:
    # The name and version of each bundle. The baseline is the one that the model is held against, if any.
    model: str
    baseline: str | None
    method: str
    rows: RowCounts
    overall: Overall
    subgroups: tuple[Subgroup[Figures], ...]
    # None without a risk, or where all rows have one outcome.
    risk: RiskEvidence | None
    classes: tuple[ClassEvidence, ...]
    number: NumberEvidence | None
    follow_up: FollowUpEvidence | None
    notes: tuple[Notice, ...] = ()

    def alone(self) -> Self:
        """Without all that concerns the baseline."""
        return replace(
            self,
            baseline=None,
            overall=Overall(self.overall.model),
            risk=self.risk and replace(self.risk, baseline_calibration=(), baseline_decision_curve=()),
            classes=tuple(replace(each, baseline=None) for each in self.classes),
            number=self.number and replace(self.number, baseline_agreement=()),
        )


def findings(validation: ExternalValidation) -> Iterator[Notice]:
    """What the figures mean, in plain words."""
    figures = validation.overall.model
    yield from _against_other(validation.overall)
    if not figures.signal.beats_chance:
        yield Notice("no_better_than_chance", "These rows do not show that the model beats chance.")
    by_class = {f' of "{each.name}"': each.figures for each in validation.classes if each.figures}
    for rows, judged in {"": figures, **by_class}.items():
        if fault := judged.level_fault:
            yield Notice("level_is_off", f"The level{rows} is off. On these rows, {fault}.")
    slope = getattr(figures, "calibration_slope", None)
    if slope and slope.excludes(1) and not 1 / NOTABLE_SLOPE <= slope.value <= NOTABLE_SLOPE:
        fault = "too extreme" if slope.value < 1 else "too close to the average"
        yield Notice(
            "miscalibrated",
            f"The risks are {fault}: the calibration slope is {slope.value:.2f}, where 1 is ideal.",
        )
    if validation.number and (held := validation.number.coverage).measured.high < held.promised:
        yield Notice(
            "intervals_too_narrow",
            f"The {held.promised:.0%} intervals held only {held.measured.value:.0%} of the values.",
        )
    events = getattr(figures, "events", None)
    if (figures.count if events is None else min(events, figures.count - events)) < ENOUGH_EVENTS:
        needed = "rows" if events is None else "rows with the event, and as many without it"
        yield Notice(
            "too_few_to_judge_closely",
            f"The table is small, so mind the intervals: a close look takes {ENOUGH_EVENTS} {needed}.",
        )


def _against_other(overall: Overall) -> Iterator[Notice]:
    if overall.other is None or (difference := overall.error_difference) is None:
        return
    (measure, ours), (_, theirs) = overall.model.error, overall.other.error
    figures = f"{measure} is {ours} for this model and {theirs} for the other (lower is better)"
    if difference.high < 0:
        yield Notice("better_than_baseline", f"This model is the better on these rows: {figures}.")
    elif difference.low > 0:
        yield Notice("baseline_is_better", f"The other model is the better on these rows: {figures}.")
    else:
        yield Notice("baseline_is_as_good", f"These rows cannot tell which model is the better: {figures}.")
