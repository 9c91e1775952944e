"""The least that a table must hold before a model of it can mean anything."""

from nearcase.bundle.soundness import LEAST_ROWS
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.errors import InvalidInput
from nearcase.domain.spec import Spec
from nearcase.tasks import task_of


def check_enough(spec: Spec, cohort: Cohort) -> None:
    """Raises InvalidInput for too small a table. It counts patients: a second visit is not a second one."""
    task_of(spec.outcome).check_enough(cohort)
    patients = cohort.patients()
    if patients < LEAST_ROWS:
        raise InvalidInput(
            f"At least {LEAST_ROWS} patients are needed, and the table has {patients}. Add rows."
        )


def is_enough(spec: Spec, cohort: Cohort) -> bool:
    try:
        check_enough(spec, cohort)
    except InvalidInput:
        return False
    return True
