"""What the site layer, explanations and scoring need of a model, whatever it is made of."""

from dataclasses import dataclass
from typing import Protocol, Self

from nearcase.domain.cases.cohort import Cohort
from nearcase.kernels.arrays import Bools, Floats, Ints
from nearcase.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Output:
    """What a predictor says of a batch, as arrays with a row for each case."""

    task: Task
    link: Floats
    # The link's variance that is owed to gaps. None where no row has any.
    variance: Floats | None
    # The standardised columns, with their gaps filled.
    z: Floats
    # Rows that lie far from every remembered row, or have a value outside the training range.
    unfamiliar: Bools
    # Those values, with a column for each feature.
    outside: Bools

    @property
    def values(self) -> Floats:
        return self.task.values(self.link)

    @property
    def bounds(self) -> Floats | None:
        return self.task.bounds(self.link, self.variance)


class Predictor(Protocol):
    @property
    def task(self) -> Task: ...

    @property
    def training(self) -> Cohort:
        """The reference rows. A predictor that was not trained on a table has none."""

    @property
    def remembered(self) -> Cohort:
        """The reference rows, and then the samples of `remembering`."""

    @property
    def scales(self) -> Floats:
        """The inverse bandwidth of each standardised column."""

    def standardise(self, rows: Floats) -> tuple[Floats, Floats | None]:
        """The standardised columns of encoded rows, and the link's variance that their gaps leave."""

    def predict(self, rows: Floats, leave_out: Ints | None = None) -> Output:
        """The output for encoded rows. `leave_out` gives each a group of samples not to see, or -1."""

    def remembering(self, samples: Cohort) -> Self:
        """The predictor with these samples in its kernel memory, in place of any others."""
