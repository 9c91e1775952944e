"""The least that a table must hold before a model of it can mean anything."""

import numpy as np

from nearcase.bundle.soundness import LEAST_ROWS
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Spec, TaskKind
from nearcase.training.validation.folds import patients_in

LEAST_EVENTS = 10
# One for each inner fold.
LEAST_IN_A_CLASS = 5


def check_enough(spec: Spec, cohort: Cohort) -> None:
    """Counts patients, not rows: a second visit is not a second patient."""
    if spec.outcome.task is TaskKind.TWO_CLASSES:
        without, events = _patients_by_class(cohort, 2)
        if min(without, events) < LEAST_EVENTS:
            raise InvalidInput(
                f"Too few events to train on: at least {LEAST_EVENTS} patients with the event and "
                f"{LEAST_EVENTS} without it are needed, and the table has {events} and {without}. Add rows."
            )
    elif spec.outcome.task is TaskKind.SEVERAL_CLASSES:
        counts = _patients_by_class(cohort, len(spec.outcome.classes))
        if min(counts) < LEAST_IN_A_CLASS:
            raise InvalidInput(
                f"At least {LEAST_IN_A_CLASS} patients are needed in each class, and "
                f'"{spec.outcome.classes[np.argmin(counts)].name}" has {min(counts)}. '
                "Add rows, or merge it with another class."
            )
    elif len(np.unique(cohort.outcomes)) == 1:
        raise InvalidInput(
            f'"{spec.outcome.column}" is the same in every row, so there is nothing to predict.'
        )
    patients = patients_in(cohort)
    if patients < LEAST_ROWS:
        raise InvalidInput(
            f"At least {LEAST_ROWS} patients are needed, and the table has {patients}. Add rows."
        )


def _patients_by_class(cohort: Cohort, classes: int) -> list[int]:
    return [patients_in(cohort, cohort.outcomes == each) for each in range(classes)]
