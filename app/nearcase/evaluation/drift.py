"""Whether the patients being scored are still like those that the model learnt from. It needs no outcomes."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from nearcase.domain.cohort import Cohort
from nearcase.domain.spec import Spec
from nearcase.evaluation.columns import ColumnComparison, compare_columns
from nearcase.evaluation.disclosure import SMALLEST_GROUP
from nearcase.evaluation.intervals import wilson
from nearcase.evaluation.score_log import ScoreLog
from nearcase.evaluation.unit_shift import unit_shifts
from nearcase.kernels.arrays import Floats, Ints

RECENT_PATIENTS = 100
# A site's own samples replace the training rows as the reference once there are this many.
FEWEST_REFERENCE_ROWS = 30
# A few in a hundred patients are unfamiliar even where nothing has changed.
MOST_UNFAMILIAR = 0.1


@dataclass(frozen=True, eq=False)
class Reference:
    """The rows that recent patients should resemble."""

    cohort: Cohort
    source: Literal["training", "site_samples"]

    @classmethod
    def of(cls, training: Cohort, samples: Cohort, newest: int, prevalence: float | None) -> Self:
        """The site's last upload, its `newest` samples, so that a site may differ and may change.

        Earlier samples make up a small upload.
        """
        count = min(max(newest, RECENT_PATIENTS if newest < FEWEST_REFERENCE_ROWS else 0), len(samples))
        if count < FEWEST_REFERENCE_ROWS:
            return cls(training, "training")
        latest = samples.take(np.arange(len(samples) - count, len(samples)))
        if prevalence is not None:
            latest = latest.take(_at_prevalence(latest.outcomes, prevalence))
        return cls(latest, "site_samples")


@dataclass(frozen=True)
class Drift:
    alarm: bool
    # Whether it looks like a fault in the feed, and not a change in the patients.
    inputs_suspect: bool
    reasons: tuple[str, ...]
    compared_with: Literal["training", "site_samples"]
    patients: int
    unfamiliar_share: float | None
    columns: tuple[ColumnComparison, ...]


def judge_drift(spec: Spec, log: ScoreLog, reference: Reference) -> Drift:
    recent = _recent_scores(log)
    cohort = Cohort(log.rows[recent], log.outcomes[recent], (None,) * len(recent))
    columns = compare_columns(spec, reference.cohort, cohort)
    shifted = {column.feature for column in columns if column.values_differ}
    units = [problem for problem in unit_shifts(spec, cohort, reference.cohort) if problem.field in shifted]
    # An upload makes patients familiar, so flags from before it say nothing now.
    unfamiliar = log.unfamiliar[recent[log.current[recent]]]
    share = float(unfamiliar.mean()) if len(unfamiliar) >= SMALLEST_GROUP else None

    reasons = [str(problem) for problem in units]
    shifted -= {problem.field for problem in units}
    reasons += [f'"{each.feature}": its values have shifted.' for each in columns if each.feature in shifted]
    reasons += [_missingness_reason(column) for column in columns if column.missingness_differs]
    if share is not None and wilson(share, len(unfamiliar)).low > MOST_UNFAMILIAR:
        reasons.append(f"{share:.0%} of recent patients are unlike any that the model remembers.")
    return Drift(bool(reasons), bool(units), tuple(reasons), reference.source, len(recent), share, columns)


def _missingness_reason(column: ColumnComparison) -> str:
    now, before = column.site.missing_share, column.reference.missing_share
    return f'"{column.feature}": missing for {now:.0%} of recent patients, against {before:.0%} before.'


def _recent_scores(log: ScoreLog) -> Ints:
    """The last score of each recent patient, so that one who is seen daily cannot raise the alarm."""
    if not len(log.times):
        return np.empty(0, dtype=np.int64)
    newest_first = np.argsort(log.times, kind="stable")[::-1]
    _, firsts = np.unique(log.patients[newest_first], return_index=True)
    latest: Ints = newest_first[np.sort(firsts)]
    # Scores of one moment are taken together, since a file may be sorted by anything.
    earliest = log.times[latest[:RECENT_PATIENTS][-1]]
    return np.compress(log.times[latest] >= earliest, latest)


def _at_prevalence(outcomes: Floats, prevalence: float) -> Ints:
    """As many rows of a case-control sample as can be kept at the true event rate."""
    events, others = np.flatnonzero(outcomes == 1), np.flatnonzero(outcomes == 0)
    total = min(len(events) / prevalence, len(others) / (1 - prevalence))
    return np.concatenate([events[: round(total * prevalence)], others[: round(total * (1 - prevalence))]])
