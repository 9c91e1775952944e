"""What a steward should do, given what the recent outcomes and the drift show."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from nearcase.domain.spec import Spec
from nearcase.evaluation.evaluators.base import AnyEvaluator
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.monitoring.drift import Drift
from nearcase.evaluation.monitoring.performance_checks import (
    CHANCE_AUC,
    SubgroupFault,
    has_poor_discrimination,
)
from nearcase.evaluation.outcome_checks import checks_for

UPLOAD_ROWS = 80
_UPLOAD = f"Upload {UPLOAD_ROWS} or more recent consecutive patients."


class Status(StrEnum):
    OK = "ok"
    TOO_FEW_OUTCOMES = "too_few_outcomes"
    CHECK_INPUTS = "check_inputs"
    UPLOAD_AGAIN = "upload_again"
    SUBGROUP_OFF = "subgroup_off"
    POOR_DISCRIMINATION = "poor_discrimination"


@dataclass(frozen=True)
class StatusInputs:
    evaluator: AnyEvaluator
    recent: Predictions
    # Whether there are outcomes of scores from before the model or the memory last changed.
    has_earlier: bool
    subgroups: Sequence[SubgroupFault]
    drift: Drift
    # Whether the outcomes of patients like the drifted ones show good calibration.
    drift_is_harmless: bool
    # How the recent figures depart from the ideal, within what repeated looks explain.
    departures: Sequence[str]


def decide_status(spec: Spec, found: StatusInputs) -> tuple[Status, str]:
    """The status, and the advice that goes with it."""
    drift, reasons = found.drift, " ".join(found.drift.reasons)
    if drift.inputs_suspect:
        return Status.CHECK_INPUTS, f"Mend what sends the cases before trusting more scores. {reasons}"
    if checks_for(found.evaluator).has_only_events(found.recent):
        return Status.TOO_FEW_OUTCOMES, (
            "Every recorded outcome is an event, so the risks cannot be judged. Say up to which date the "
            "events are complete, or record when each other patient was last known to be free of it."
        )
    if status := _performance_status(spec, found):
        return status
    if drift.alarm and not found.drift_is_harmless:
        return Status.UPLOAD_AGAIN, (
            f"Recent cases are unlike those that the model learnt from. {reasons} If that is true of the "
            f"patients, and no fault in the feed, upload {UPLOAD_ROWS} or more recent ones."
        )
    if missing := _missing_evidence(found):
        return Status.TOO_FEW_OUTCOMES, f"{_drift_in_words(drift)} {missing}"
    fine = f"The scores agree with what happened. {_drift_in_words(drift)} There is no need to upload."
    if found.departures:
        fine = f"{' '.join(found.departures)} {_drift_in_words(drift)} Keep recording outcomes."
    caveat = found.evaluator.caveat(found.recent)
    return Status.OK, f"{fine} {caveat}" if caveat else fine


def _performance_status(spec: Spec, found: StatusInputs) -> tuple[Status, str] | None:
    evaluator, recent, unranked = found.evaluator, found.recent, ""
    auc = evaluator.ranking_auc(recent) if evaluator.has_enough(recent) else None
    if auc and has_poor_discrimination(auc):
        unranked = (
            f"The scores hardly tell your patients apart: the AUC is {auc.value:.2f} ({auc.low:.2f} to "
            f"{auc.high:.2f}), where chance gives {CHANCE_AUC}. Do not rank patients by them."
        )
    if overall := evaluator.miscalibration(recent):
        return Status.UPLOAD_AGAIN, " ".join(filter(None, [overall, unranked, _UPLOAD]))
    if unranked:
        return Status.POOR_DISCRIMINATION, (
            f"{unranked} Check that each outcome was sent with its own patient's score. If so, this site "
            "needs another model."
        )
    if not found.subgroups:
        return None
    messages = " ".join(f'Where "{one.feature}" is {one.level}: {one.message}' for one in found.subgroups)
    if any(spec.by_name[one.feature].used for one in found.subgroups):
        return Status.SUBGROUP_OFF, f"{messages} {_UPLOAD} If it stays, train a model on your own patients."
    return Status.SUBGROUP_OFF, (
        f"{messages} The model does not use what sets these patients apart, so train one that does."
    )


def _missing_evidence(found: StatusInputs) -> str | None:
    """What to record, where finding nothing wrong means little."""
    evaluator, recent = found.evaluator, found.recent
    if not evaluator.has_enough(recent):
        since = " made since the model or its memory last changed" if found.has_earlier else ""
        return f"To judge the scores{since}, it takes outcomes that count for at least {evaluator.enough}."
    auc = evaluator.ranking_auc(recent)
    if auc is None or auc.low <= CHANCE_AUC:
        return "The outcomes do not yet show whether the scores tell patients apart. Record more."
    return None


def _drift_in_words(drift: Drift) -> str:
    if drift.alarm:
        return f"The patients have changed, and the scores hold for them too. {' '.join(drift.reasons)}"
    if drift.patients < SMALLEST_GROUP:
        return "Too few patients are scored to look for drift." if drift.patients else "Nobody is scored yet."
    return "No drift is seen."
