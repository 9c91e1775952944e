"""Whether the patients being scored are still like those that the model learnt from. It needs no outcomes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Spec
from nearcase.evaluation.metrics.disclosure import SMALLEST_GROUP
from nearcase.evaluation.metrics.intervals import wilson_interval
from nearcase.evaluation.monitoring.column_comparison import (
    ColumnComparison,
    compare_columns,
    differing_columns,
)
from nearcase.evaluation.monitoring.unit_shift import unit_shifts
from nearcase.kernels.arrays import Bools, Floats, Ints

RECENT_PATIENTS = 100
# A site's own samples replace the training rows as the reference once there are this many.
FEWEST_REFERENCE_ROWS = 30
# A few in a hundred patients are unfamiliar even where nothing has changed.
MOST_UNFAMILIAR = 0.1

Source = Literal["training", "site_samples", "earlier_scores"]


@dataclass(frozen=True, eq=False)
class ScoreLog:
    """A site's receipts for one model: an entry for each score that has not been retracted, in any order."""

    # Encoded features.
    rows: Floats
    # An evaluator's forecasts, shape (scores, columns), as on the receipts and never scored again.
    # NaN where an earlier version of the model predicted something else.
    forecasts: Floats
    # `observed_at`, in seconds since 1970.
    times: Floats
    # One number, from 0 up, for each patient. A score without an identifier has a number of its own.
    patients: Ints
    unfamiliar: Bools
    # Whether it was made under the model and memory that are active now.
    current: Bools
    # NaN, except on the score that counts for an outcome.
    outcomes: Floats
    # For follow-up, how long that lasted.
    days: Floats

    @cached_property
    def last_scores(self) -> tuple[Ints, Ints]:
        """The last score of recent patients, and of earlier ones. One seen daily must raise no alarm."""
        newest_first = np.argsort(self.times, kind="stable")[::-1]
        _, firsts = np.unique(self.patients[newest_first], return_index=True)
        latest: Ints = newest_first[np.sort(firsts)]
        # Scores of one moment are taken together, since a file may be sorted by anything.
        is_recent = self.times[latest] >= self.times[latest[:RECENT_PATIENTS]].min(initial=np.inf)
        return latest[is_recent], latest[~is_recent]


@dataclass(frozen=True, eq=False)
class DriftReference:
    """The rows that recent patients should resemble."""

    cohort: Cohort
    source: Source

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
    compared_with: Source
    patients: int
    unfamiliar_share: float | None
    columns: tuple[ColumnComparison, ...]


def detect_drift(spec: Spec, log: ScoreLog, reference: DriftReference) -> Drift:
    """How the latest patients differ from the reference, and whether that is cause for alarm."""
    recent, earlier = log.last_scores
    cohort, reference = _cohort(log, recent), _effective_reference(reference, log, earlier)
    columns = compare_columns(spec, reference.cohort, cohort)
    shifted = {column.feature for column in columns if column.values_differ}
    units = [problem for problem in unit_shifts(spec, cohort, reference.cohort) if problem.field in shifted]
    # An upload makes patients familiar, so flags from before it say nothing now.
    unfamiliar, unfamiliar_earlier = (log.unfamiliar[part][log.current[part]] for part in (recent, earlier))
    share = float(unfamiliar.mean()) if len(unfamiliar) >= SMALLEST_GROUP else None

    reasons = [str(problem) for problem in units]
    shifted -= {problem.field for problem in units}
    reasons += [f'"{each.feature}": its values have shifted.' for each in columns if each.feature in shifted]
    reasons += [_missingness_reason(column) for column in columns if column.missingness_differs]
    if share is not None and _is_too_unfamiliar(unfamiliar, unfamiliar_earlier, reference):
        reasons.append(f"{share:.0%} of recent patients are unlike any that the model remembers.")
    return Drift(bool(reasons), bool(units), tuple(reasons), reference.source, len(recent), share, columns)


def shares_the_drift(
    spec: Spec, log: ScoreLog, reference: DriftReference, drift: Drift, among: Bools
) -> bool:
    """Whether the scores `among` are of patients like the recent ones, in whom the drift is seen."""
    recent, earlier = log.last_scores
    theirs, latest = _cohort(log, np.flatnonzero(among)), _cohort(log, recent)
    if not theirs or any(differing_columns(spec, theirs, latest)):
        return False
    if log.unfamiliar[among].mean() < (drift.unfamiliar_share or 0) - MOST_UNFAMILIAR:
        return False
    # Patients from before a small drift can pass for recent ones, so they must show it, or be those patients.
    shown = differing_columns(spec, _effective_reference(reference, log, earlier).cohort, theirs)
    return bool(among[recent].mean() >= 0.5) or _differences(drift.columns) <= set(shown)


def _cohort(log: ScoreLog, scores: Ints) -> Cohort:
    return Cohort(log.rows[scores], log.outcomes[scores], (None,) * len(scores))


def _effective_reference(reference: DriftReference, log: ScoreLog, earlier: Ints) -> DriftReference:
    """The reference or, for an equation, which has no training rows, the earlier patients."""
    if reference.source == "training" and not reference.cohort:
        return DriftReference(_cohort(log, earlier), "earlier_scores")
    return reference


def _differences(columns: Iterable[ColumnComparison]) -> set[str]:
    return {each.feature for each in columns if each.values_differ or each.missingness_differs}


def _missingness_reason(column: ColumnComparison) -> str:
    now, before = column.site.missing_share, column.reference.missing_share
    return f'"{column.feature}": missing for {now:.0%} of recent patients, against {before:.0%} before.'


def _is_too_unfamiliar(recent: Bools, earlier: Bools, reference: DriftReference) -> bool:
    """A site that has uploaded is held to its own earlier share, which a further upload would not lower."""
    usual = 0.0
    if reference.source == "site_samples":
        usual = wilson_interval(float(earlier.mean()), len(earlier)).high if len(earlier) else 1.0
    return wilson_interval(float(recent.mean()), len(recent)).low > usual + MOST_UNFAMILIAR


def _at_prevalence(outcomes: Floats, prevalence: float) -> Ints:
    """As many rows of a case-control sample as can be kept at the true event rate."""
    events, others = np.flatnonzero(outcomes == 1), np.flatnonzero(outcomes == 0)
    total = min(len(events) / prevalence, len(others) / (1 - prevalence))
    return np.concatenate([events[: round(total * prevalence)], others[: round(total * (1 - prevalence))]])
