"""Whether a site's scores are still right, and what to do if they are not."""

from dataclasses import dataclass
from enum import StrEnum
from math import sqrt

import numpy as np
from scipy.special import logit

from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Spec
from nearcase.evaluation.metrics.calibration import CalibrationBin, calibration_curve
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.risk import Performance, performance
from nearcase.evaluation.metrics.scored import Scored
from nearcase.evaluation.metrics.subgroups import Subgroup, judge_levels, subgroups
from nearcase.evaluation.monitoring.drift import Drift, Reference, ScoreLog, judge_drift
from nearcase.kernels.arrays import Bools, Floats
from nearcase.tasks import task_of

# The status rests on about this many of the latest outcomes, so that years of good ones hide no change.
RECENT_OUTCOMES = 1000
# Under this many events, or patients without one, finding no fault means little.
FEWEST_EVENTS = 10
MOST_PERIODS = 24

# Three standard errors, not two, because a steward looks again and again.
STANDARD_ERRORS = 3.0
# In the logit: a risk of 0.20 that should be 0.25.
SMALLEST_SHIFT = 0.25
SMALLEST_SLOPE_ERROR = 0.25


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
    figures: Performance | None


@dataclass(frozen=True)
class Quality:
    status: Status
    advice: str
    outcomes: int
    # None for under ten patients. `recent` is what the status rests on: the latest outcomes of scores made
    # under the active model and memory.
    overall: Performance | None
    recent: Performance | None
    calibration: tuple[CalibrationBin, ...]
    over_time: tuple[Period, ...]
    subgroups: tuple[Subgroup[Performance], ...]
    drift: Drift


def judge_quality(spec: Spec, log: ScoreLog, reference: Reference) -> Quality:
    if not task_of(spec.outcome).has_site_layer:
        raise InvalidInput("Quality is judged for models with two classes, and this model is not one.")
    known = ~np.isnan(log.outcomes)
    scored, times = Scored(log.probabilities, log.outcomes, log.patients).take(known), log.times[known]
    recent = scored.take(_recent(times, log.current[known]))
    drift = judge_drift(spec, log, reference)
    status, advice = _status(recent, drift)
    return Quality(
        status=status,
        advice=advice,
        outcomes=len(scored),
        overall=_performance(scored),
        recent=_performance(recent),
        calibration=calibration_curve(scored),
        over_time=_over_time(scored, times),
        subgroups=subgroups(spec, log.rows[known], scored, performance),
        drift=drift,
    )


def _performance(scored: Scored) -> Performance | None:
    return performance(scored) if scored.patients >= SMALLEST_GROUP else None


def _recent(times: Floats, current: Bools) -> Bools:
    latest = np.sort(times[current])[-RECENT_OUTCOMES:]
    return current & (times >= float(latest.min(initial=np.inf)))


def _status(recent: Scored, drift: Drift) -> tuple[Status, str]:
    reasons = " ".join(drift.reasons)
    if drift.inputs_suspect:
        return Status.CHECK_INPUTS, f"Mend what sends the cases before trusting more scores. {reasons}"
    if fault := miscalibration(recent):
        return Status.UPLOAD_AGAIN, f"{fault} Upload 80 or more recent consecutive patients."
    if drift.alarm:
        mend = "If that is true of the patients, and no fault in the feed, upload 80 or more recent ones."
        return (
            Status.UPLOAD_AGAIN,
            f"Recent cases are unlike those that the model learnt from. {reasons} {mend}",
        )
    if min(recent.events, len(recent) - recent.events) < FEWEST_EVENTS:
        return Status.TOO_FEW_OUTCOMES, (
            f"No drift is seen. To judge the scores made since the last upload, record outcomes for at least "
            f"{FEWEST_EVENTS} patients with the event and {FEWEST_EVENTS} without."
        )
    return Status.OK, "The scores agree with what happened, and no drift is seen. There is no need to upload."


def _over_time(scored: Scored, times: Floats) -> tuple[Period, ...]:
    """Figures by month, quarter or year: the shortest that gives few periods, most large enough."""
    months = np.floor(times).astype(np.int64).astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    for length in (1, 3, 12):
        starts, counts = np.unique(months - months % length, return_counts=True)
        if len(starts) <= MOST_PERIODS and 2 * (counts >= SMALLEST_GROUP).sum() > len(counts):
            break
    levels = {_name(int(start), length): (start <= months) & (months < start + length) for start in starts}
    if len(levels) == 1:
        return (Period(next(iter(levels)), _performance(scored)),)
    return tuple(
        Period(each.level, each.figures) for each in judge_levels("period", levels, scored, performance)
    )


def _name(months_since_1970: int, length: int) -> str:
    years, month = divmod(months_since_1970, 12)
    return str(1970 + years) + {1: f"-{month + 1:02}", 3: f"-Q{month // 3 + 1}", 12: ""}[length]


def miscalibration(scored: Scored) -> str | None:
    """The fault in plain words, where risks are wrong by more than chance and by enough to matter."""
    if scored.patients < SMALLEST_GROUP:
        return None
    risks = scored.predicted
    if _is_off(scored, np.ones(len(scored)), SMALLEST_SHIFT):
        direction = "low" if scored.events > risks.sum() else "high"
        return f"Risks are too {direction}: {scored.events:,} events, where {risks.sum():,.0f} were expected."
    logits = logit(risks)
    spread = logits - np.average(logits, weights=risks * (1 - risks))
    if np.ptp(logits) > 0 and _is_off(scored, spread, SMALLEST_SLOPE_ERROR):
        if spread @ (scored.outcomes - risks) < 0:
            return "Risks are too extreme: high ones come true less often than they say, and low ones more."
        return "Risks are too timid: high ones come true more often than they say, and low ones less."
    return None


def _is_off(scored: Scored, term: Floats, smallest: float) -> bool:
    """The score test for adding this term to the logit, with a first estimate of its coefficient."""
    residuals = term * (scored.outcomes - scored.predicted)
    information = term**2 @ (scored.predicted * (1 - scored.predicted))
    # The model's own variance holds where events are few; the one by patient, where patients come again.
    error = max(sqrt(information), scored.standard_error(residuals - residuals.mean()))
    return bool(abs(residuals.sum()) > max(STANDARD_ERRORS * error, smallest * information))
