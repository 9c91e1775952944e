"""Whether a table can be trained on, and plain warnings where that needs care."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linprog

from nearcase.bundle.predictor import LEAST_ROWS
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Spec
from nearcase.estimators.training_set import TrainingSet
from nearcase.inspection.leakage import find_leaking_features
from nearcase.kernels.arrays import Floats
from nearcase.tasks import task_of
from nearcase.tasks.classes import Categorical

MOST_MISSING_SHARE = 0.2
MOST_ROWS_TO_SEPARATE = 2000
SECONDS_TO_SEPARATE = 5


def check_enough(spec: Spec, cohort: Cohort) -> None:
    """Raises InvalidInput for too small a table. It counts patients: a second visit is not a second one."""
    if not len(cohort):
        raise InvalidInput("No row has an outcome and, where one is needed, a time. Put both in each row.")
    task_of(spec.outcome).trainer.check_enough(cohort)
    patients = cohort.patients()
    if patients < LEAST_ROWS:
        raise InvalidInput(
            f"At least {LEAST_ROWS} patients are needed, and the table has {patients}. Add rows."
        )


def is_enough(spec: Spec, cohort: Cohort) -> bool:
    """Whether `check_enough` passes."""
    try:
        check_enough(spec, cohort)
    except InvalidInput:
        return False
    return True


def table_warnings(spec: Spec, cohort: Cohort, training: TrainingSet, held_out: Floats) -> Iterator[Notice]:
    """Notes on columns that are often missing, too many, or separate the outcomes perfectly."""
    for feature, share in zip(spec.features, np.isnan(cohort.rows).mean(axis=0), strict=True):
        if feature.used and share > MOST_MISSING_SHARE:
            yield Notice("often_missing", f'"{feature.name}" is missing in {share:.0%} of the rows.')
    rows, columns = training.z.shape
    if columns >= rows:
        yield Notice(
            "more_columns_than_rows",
            f"The table has more columns than its rows can support ({columns} for {rows} rows), so the model "
            "may have learnt chance patterns. Add rows, or keep only the features that matter clinically.",
        )
    elif isinstance(training.likelihood, Categorical) and _is_separable(training, held_out):
        yield Notice(
            "separable",
            "The table is perfectly separable: its features tell the outcomes apart without one mistake. "
            "Check that none of them records the outcome, and expect real risks to be less extreme.",
        )


def _is_separable(training: TrainingSet, held_out: Floats) -> bool:
    """Whether every held-out row was told right, or a plane divides two classes."""
    all_right = np.array_equal(held_out.argmax(axis=1), training.targets.argmax(axis=1))
    if all_right or training.targets.shape[1] > 2:
        return all_right
    some = training.subsample(MOST_ROWS_TO_SEPARATE)
    sides = (2 * some.targets[:, :1] - 1) * np.column_stack([some.z, np.ones(len(some))])
    plane = linprog(
        np.zeros(sides.shape[1]),
        sides,
        -np.ones(len(some)),
        bounds=(None, None),
        options={"time_limit": SECONDS_TO_SEPARATE},
    )
    return bool(plane.success)


def leakage_warnings(spec: Spec, cohort: Cohort) -> tuple[Notice, ...]:
    """A warning for each column that alone nearly decides the outcome, in a cohort enough to train on."""
    return tuple(
        Notice(
            "leakage",
            f'Possible leakage: the column "{name}" alone nearly decides the outcome. If it is '
            "recorded after the outcome or because of it, leave it out: the model would fail in use.",
        )
        for name in find_leaking_features(spec, cohort)
    )
