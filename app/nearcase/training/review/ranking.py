"""Finding rows whose label or values deserve a second look."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Spec
from nearcase.evaluation.judges import judge_of
from nearcase.evaluation.metrics.scored import Scored
from nearcase.training.checks.duplicate_rows import join_copies, later_copies
from nearcase.training.checks.leakage import leakage_warnings
from nearcase.training.checks.sample_size import check_enough
from nearcase.training.review.contradictions import contradictions
from nearcase.training.review.leave_one_out import LeaveOneOut
from nearcase.training.review.outliers import Suspect, outliers
from nearcase.training.validation.folds import Progress


@dataclass(frozen=True)
class Review:
    # The worst comes first.
    suspects: tuple[Suspect, ...]
    warnings: tuple[Notice, ...]


def review_labels(spec: Spec, cohort: Cohort, progress: Progress | None = None) -> Review:
    cohort, _ = join_copies(cohort)
    check_enough(spec, cohort)
    others = LeaveOneOut.fit(spec, cohort, progress)
    scored = Scored(others.predict(np.arange(len(cohort)), cohort.rows), cohort.outcomes, cohort.groups)
    copied = [Suspect(row, 1.0, "An exact copy of an earlier row.") for row in later_copies(cohort)]
    suspects = _ranked([*outliers(spec, cohort), *contradictions(spec, others, scored), *copied])
    return Review(suspects, (*_sentinel(spec, scored), *leakage_warnings(spec, cohort)))


def _ranked(suspects: Sequence[Suspect]) -> tuple[Suspect, ...]:
    """One entry for each row, with its gravest reason first."""
    by_row: dict[int, Suspect] = {}
    for suspect in sorted(suspects, key=lambda suspect: -suspect.severity):
        graver = by_row.get(suspect.position)
        by_row[suspect.position] = (
            replace(graver, reason=f"{graver.reason} {suspect.reason}") if graver else suspect
        )
    return tuple(by_row.values())


def _sentinel(spec: Spec, scored: Scored) -> tuple[Notice, ...]:
    signal = judge_of(spec.outcome).figures(scored).signal
    name, figure, floor = signal.name, signal.estimate, signal.weak_below
    if figure is None or figure.value >= floor:
        return ()
    message = (
        f"Leave-one-out {name} is {figure.value:.2f}, under {floor}: the data, not the model, is the likely "
        "problem. Check how the outcome was recorded, and whether the columns can be expected to predict it."
    )
    return (Notice("weak_signal", message),)
