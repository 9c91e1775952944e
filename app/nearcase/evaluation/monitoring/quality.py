"""Whether a site's scores are still right, and what to do if they are not."""

from dataclasses import dataclass, field

import numpy as np

from nearcase.domain.cases.bounds import at_limits
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.feedback import FeedbackCounts
from nearcase.domain.outcomes.not_counted import NotCounted
from nearcase.domain.outcomes.waiting import Waiting
from nearcase.domain.spec import Spec
from nearcase.evaluation.forecasts import AnyForecasts, Figures, forecasts_for
from nearcase.evaluation.metrics.calibration import CalibrationBin
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.intervals import Z
from nearcase.evaluation.metrics.subgroups import Subgroup, divisions, judge_levels, subgroups
from nearcase.evaluation.monitoring.drift import Drift, Reference, ScoreLog, judge_drift, shares_the_drift
from nearcase.evaluation.monitoring.faults import SubgroupFault, subgroup_faults
from nearcase.evaluation.monitoring.status import UPLOAD_ROWS, Findings, Status, status_of
from nearcase.kernels.arrays import Bools, Floats
from nearcase.tasks.task import Task

# The status rests on about this many of the latest outcomes, so that years of good ones hide no change.
RECENT_OUTCOMES = 1000
# How many of them may have come since a drift began.
WINDOWS = (100, 250, 500, RECENT_OUTCOMES)
MOST_PERIODS = 24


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
    # Among the recent outcomes.
    subgroups_off: tuple[SubgroupFault, ...]
    drift: Drift
    # Outcomes that are recorded, but do not count yet.
    waiting: Waiting = field(default_factory=Waiting)
    # With `outcomes`, these make up all that are recorded.
    not_counted: NotCounted = field(default_factory=NotCounted)
    # What clinicians did with CDS Hooks cards.
    feedback: FeedbackCounts = field(default_factory=FeedbackCounts)


def judge_quality(spec: Spec, task: Task, training: Cohort, log: ScoreLog, reference: Reference) -> Quality:
    """The quality of the scores in `log`, for a model with this trained task and these training rows."""
    known = ~np.isnan(log.outcomes) & ~np.isnan(log.forecasts[:, 0])
    every = forecasts_for(spec.outcome)(
        log.forecasts, log.outcomes, log.patients, task=task, training=training, days=log.days
    )
    is_recent = _latest(log.times, known & log.current, RECENT_OUTCOMES)
    scored, recent, times = every.take(known), every.take(is_recent), log.times[known]
    rows = at_limits(log.rows[known])
    groups = {
        feature: {level: among[is_recent[known]] for level, among in levels.items()}
        for feature, levels in divisions(spec, rows).items()
    }
    faults, drift = subgroup_faults(recent, groups), judge_drift(spec, log, reference)
    is_harmless = drift.alarm and _is_harmless(spec, log, reference, drift, every, is_recent)
    status, advice = status_of(
        spec, Findings(recent, not log.current[known].all(), faults, drift, is_harmless)
    )
    return Quality(
        status=status,
        advice=advice,
        outcomes=len(scored),
        overall=_figures(scored),
        recent=_figures(recent),
        calibration=scored.calibration() if len(scored) else (),
        over_time=_over_time(scored, times),
        subgroups=subgroups(spec, rows, scored, type(scored).figures),
        subgroups_off=faults,
        drift=drift,
    )


def _figures(scored: AnyForecasts) -> Figures | None:
    return scored.figures() if scored.patients >= SMALLEST_GROUP else None


def _latest(times: Floats, among: Bools, count: int) -> Bools:
    latest = np.sort(times[among])[-count:]
    return among & (times >= float(latest.min(initial=np.inf)))


def _is_harmless(
    spec: Spec, log: ScoreLog, reference: Reference, drift: Drift, every: AnyForecasts, recent: Bools
) -> bool:
    """Whether enough outcomes from since the drift began show good calibration. Older ones cannot."""
    # Scores of one moment stay together, so several windows can be the same.
    windows = {
        int(one.sum()): one for one in (_latest(log.times, recent, count) for count in WINDOWS)
    }.values()
    since = [every.take(one) for one in windows if shares_the_drift(spec, log, reference, drift, one)]
    if not since or since[-1].patients < UPLOAD_ROWS or not since[-1].has_enough:
        return False
    # Overruling an alarm asks for more than raising none.
    return not since[-1].miscalibration(Z) and not any(one.miscalibration() for one in since)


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
