"""Whether a site's scores are still right, and what to do if they are not."""

from dataclasses import dataclass, replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec
from nearcase.evaluation.evaluators import evaluator_for
from nearcase.evaluation.evaluators.base import AnyEvaluator, SiteFigures
from nearcase.evaluation.metrics.calibration import CalibrationBin
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.intervals import Z
from nearcase.evaluation.metrics.predictions import Predictions
from nearcase.evaluation.metrics.subgroups import (
    Subgroup,
    evaluate_levels,
    evaluate_subgroups,
    subgroup_masks,
)
from nearcase.evaluation.monitoring.drift import (
    Drift,
    DriftReference,
    ScoreLog,
    detect_drift,
    shares_the_drift,
)
from nearcase.evaluation.monitoring.performance_checks import SubgroupFault, find_miscalibrated_subgroups
from nearcase.evaluation.monitoring.reservations import departures, reservations_about
from nearcase.evaluation.monitoring.status import UPLOAD_ROWS, Status, StatusInputs, decide_status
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
    figures: SiteFigures | None


@dataclass(frozen=True)
class Quality:
    status: Status
    advice: str
    # With the status `ok`, what the figures' intervals say against it.
    reservations: tuple[str, ...]
    outcomes: int
    # None for under ten patients. `recent` is what the status rests on: the latest outcomes of scores made
    # under the active model and memory.
    overall: SiteFigures | None
    recent: SiteFigures | None
    calibration: tuple[CalibrationBin, ...]
    over_time: tuple[Period, ...]
    subgroups: tuple[Subgroup[SiteFigures], ...]
    # Among the recent outcomes.
    subgroups_off: tuple[SubgroupFault, ...]
    drift: Drift


def assess_quality(
    spec: Spec, task: Task, training: Cohort, log: ScoreLog, reference: DriftReference
) -> Quality:
    """The quality of the scores in `log`, for a model with this trained task and these training rows."""
    evaluator = evaluator_for(spec.outcome, task, training)
    outcomes = Cohort(log.rows, log.outcomes, (), log.days)
    every = replace(evaluator.pair_forecasts(log.forecasts, outcomes), groups=log.patients)
    known = ~np.isnan(log.outcomes) & ~np.isnan(log.forecasts[:, 0])
    is_recent = _latest(log.times, known & log.current, RECENT_OUTCOMES)
    labelled, recent, rows = every.take(known), every.take(is_recent), log.rows[known]
    groups = {
        feature: {level: among[is_recent[known]] for level, among in levels.items()}
        for feature, levels in subgroup_masks(spec, rows).items()
    }
    miscalibrated, drift = (
        find_miscalibrated_subgroups(evaluator, recent, groups),
        detect_drift(spec, log, reference),
    )
    windows = _windows_since_drift(spec, log, reference, drift, is_recent) if drift.alarm else []
    is_harmless = _show_good_calibration(evaluator, [every.take(window) for window in windows])
    has_earlier = not log.current[known].all()
    overall, latest = _figures(evaluator, labelled), _figures(evaluator, recent)
    inputs = StatusInputs(
        evaluator, recent, has_earlier, miscalibrated, drift, is_harmless, [*departures(latest)]
    )
    over_time = _over_time(evaluator, labelled, log.times[known])
    subgroups = evaluate_subgroups(spec, rows, labelled, evaluator.site_figures)
    parts = [*(one.figures for one in over_time), *(one.figures for one in subgroups)]
    status, advice = decide_status(spec, inputs)
    return Quality(
        status=status,
        advice=advice,
        reservations=reservations_about(latest, overall, parts) if status is Status.OK else (),
        outcomes=len(labelled),
        overall=overall,
        recent=latest,
        calibration=evaluator.calibration(labelled) if labelled else (),
        over_time=over_time,
        subgroups=subgroups,
        subgroups_off=miscalibrated,
        drift=drift,
    )


def _figures(evaluator: AnyEvaluator, rows: Predictions) -> SiteFigures | None:
    return evaluator.site_figures(rows) if rows.patients >= SMALLEST_GROUP else None


def _latest(times: Floats, among: Bools, count: int) -> Bools:
    latest = np.sort(times[among])[-count:]
    return among & (times >= float(latest.min(initial=np.inf)))


def _windows_since_drift(
    spec: Spec, log: ScoreLog, reference: DriftReference, drift: Drift, recent: Bools
) -> list[Bools]:
    """Masks of the latest outcomes, shortest first, whose patients show the drift. Older ones say nothing."""
    # Scores of one moment stay together, so several windows can be the same.
    windows = {int(one.sum()): one for one in (_latest(log.times, recent, count) for count in WINDOWS)}
    return [one for one in windows.values() if shares_the_drift(spec, log, reference, drift, one)]


def _show_good_calibration(evaluator: AnyEvaluator, windows: list[Predictions]) -> bool:
    if not windows or windows[-1].patients < UPLOAD_ROWS or not evaluator.has_enough(windows[-1]):
        return False
    # Overruling an alarm asks for more than raising none.
    return not evaluator.miscalibration(windows[-1], Z) and not any(map(evaluator.miscalibration, windows))


def _over_time(evaluator: AnyEvaluator, rows: Predictions, times: Floats) -> tuple[Period, ...]:
    """Figures by month, quarter or year: the shortest that gives few periods, most large enough."""
    months = np.floor(times).astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    for length in (1, 3, 12):
        starts, counts = np.unique(months - months % length, return_counts=True)
        if len(starts) <= MOST_PERIODS and 2 * (counts >= SMALLEST_GROUP).sum() > len(counts):
            break
    levels = {_name(int(start), length): (start <= months) & (months < start + length) for start in starts}
    if len(levels) == 1:
        return (Period(next(iter(levels)), _figures(evaluator, rows)),)
    periods = evaluate_levels("period", levels, rows, evaluator.site_figures)
    return tuple(Period(each.level, each.figures) for each in periods)


def _name(months_since_1970: int, length: int) -> str:
    years, month = divmod(months_since_1970, 12)
    return str(1970 + years) + {1: f"-{month + 1:02}", 3: f"-Q{month // 3 + 1}", 12: ""}[length]
