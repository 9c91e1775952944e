"""Several models, judged on the same folds."""

from dataclasses import dataclass

from nearcase.domain.spec import TaskKind
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.evaluation.model_card.evidence import Figures


@dataclass(frozen=True)
class Standing:
    name: str
    figures: Figures
    # Its Brier score, or mean squared error, minus the baseline's. Below 0, it is the better.
    error_difference: Estimate
    # To fit and predict one fold.
    seconds: float


@dataclass(frozen=True)
class Comparison:
    task: TaskKind
    rows: int
    folds: int
    baseline: str
    models: tuple[Standing, ...]
