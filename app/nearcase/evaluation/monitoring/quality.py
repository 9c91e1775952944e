"""Whether a site's scores are still right, and what to do if they are not."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from nearcase.domain.cases.bounds import at_limits
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.outcomes.waiting import Waiting
from nearcase.domain.spec import Spec
from nearcase.evaluation.forecasts import AnyForecasts, Figures, forecasts_for
from nearcase.evaluation.metrics.calibration import CalibrationBin
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.subgroups import Subgroup, judge_levels, subgroups
from nearcase.evaluation.monitoring.drift import Drift, Reference, ScoreLog, judge_drift
from nearcase.kernels.arrays import Bools, Floats
from nearcase.tasks.task import Task

# The status rests on about this many of the latest outcomes, so that years of good ones hide no change.
RECENT_OUTCOMES = 1000
MOST_PERIODS = 24


class Status(StrEnum):
    OK = "ok"
    TOO_FEW_OUTCOMES = "too_few_outcomes"
    CHECK_INPUTS = "check_inputs"
    UPLOAD_AGAIN = "upload_again"


@dataclass(frozen=True)
class Period:
    # Such as "2026-03", "2026-Q1" or "2026".
    period: str
    # None where the period is hidden.
    figures: Figures | None


@dataclass(frozen=True)
class Quality:
    status: Status
    advice: str
    outcomes: int
    # None for under ten patients. `recent` is what the status rests on: the latest outcomes of scores made
    # under the active model and memory.
    overall: Figures | None
    recent: Figures | None
    calibration: tuple[CalibrationBin, ...]
    over_time: tuple[Period, ...]
    subgroups: tuple[Subgroup[Figures], ...]
    drift: Drift
    # Outcomes that are recorded, but do not count yet.
    waiting: Waiting = field(default_factory=Waiting)


def judge_quality(spec: Spec, task: Task, training: Cohort, log: ScoreLog, reference: Reference) -> Quality:
    """The quality of the scores in `log`, for a model with this trained task and these training rows."""
    known = ~np.isnan(log.outcomes) & ~np.isnan(log.forecasts[:, 0])
    scored = forecasts_for(spec.outcome)(
        log.forecasts, log.outcomes, log.patients, task=task, training=training, days=log.days
    ).take(known)
    times = log.times[known]
    recent = scored.take(_recent(times, log.current[known]))
    drift = judge_drift(spec, log, reference)
    status, advice = _status(recent, drift)
    return Quality(
        status=status,
        advice=advice,
        outcomes=len(scored),
        overall=_figures(scored),
        recent=_figures(recent),
        calibration=scored.calibration() if len(scored) else (),
        over_time=_over_time(scored, times),
        subgroups=subgroups(spec, at_limits(log.rows[known]), scored, type(scored).figures),
        drift=drift,
    )


def _figures(scored: AnyForecasts) -> Figures | None:
    return scored.figures() if scored.patients >= SMALLEST_GROUP else None


def _recent(times: Floats, current: Bools) -> Bools:
    latest = np.sort(times[current])[-RECENT_OUTCOMES:]
    return current & (times >= float(latest.min(initial=np.inf)))


def _status(recent: AnyForecasts, drift: Drift) -> tuple[Status, str]:
    reasons = " ".join(drift.reasons)
    if drift.inputs_suspect:
        return Status.CHECK_INPUTS, f"Mend what sends the cases before trusting more scores. {reasons}"
    if recent.is_selected:
        return Status.TOO_FEW_OUTCOMES, (
            "Every recorded outcome is an event, so the risks cannot be judged. For each of the other "
            "patients, record the last date on which they were known to be free of it."
        )
    if fault := recent.miscalibration():
        return Status.UPLOAD_AGAIN, f"{fault} Upload 80 or more recent consecutive patients."
    if drift.alarm:
        mend = "If that is true of the patients, and no fault in the feed, upload 80 or more recent ones."
        return (
            Status.UPLOAD_AGAIN,
            f"Recent cases are unlike those that the model learnt from. {reasons} {mend}",
        )
    if not recent.has_enough:
        return Status.TOO_FEW_OUTCOMES, (
            f"No drift is seen. To judge the scores made since the last upload, record outcomes for at least "
            f"{recent.enough}."
        )
    fine = "The scores agree with what happened, and no drift is seen. There is no need to upload."
    return Status.OK, f"{fine} {recent.caveat}" if recent.caveat else fine


def _over_time(scored: AnyForecasts, times: Floats) -> tuple[Period, ...]:
    """Figures by month, quarter or year: the shortest that gives few periods, most large enough."""
    months = np.floor(times).astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    for length in (1, 3, 12):
        starts, counts = np.unique(months - months % length, return_counts=True)
        if len(starts) <= MOST_PERIODS and 2 * (counts >= SMALLEST_GROUP).sum() > len(counts):
            break
    levels = {_name(int(start), length): (start <= months) & (months < start + length) for start in starts}
    if len(levels) == 1:
        return (Period(next(iter(levels)), _figures(scored)),)
    return tuple(
        Period(each.level, each.figures)
        for each in judge_levels("period", levels, scored, type(scored).figures)
    )


def _name(months_since_1970: int, length: int) -> str:
    years, month = divmod(months_since_1970, 12)
    return str(1970 + years) + {1: f"-{month + 1:02}", 3: f"-Q{month // 3 + 1}", 12: ""}[length]
