"""What fitting a recipe gives: the model, and what a report shows of how it came about."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nearcase.bundle.model import Model
from nearcase.domain.prediction import Notice
from nearcase.domain.spec import Spec


@dataclass(frozen=True)
class SigmaCurve:
    sigmas: tuple[float, ...]
    # Leave-one-out, and higher is better.
    scores: tuple[float, ...]
    metric: str
    chosen: float


@dataclass(frozen=True, eq=False)
class Fit:
    # With `used` and `fewest_features` set.
    spec: Spec
    model: Model
    notes: tuple[Notice, ...] = ()
    youden_threshold: float | None = None
    sigma_curve: SigmaCurve | None = None
    # By column, in standard deviations. A column with a small bandwidth matters more.
    bandwidths: Mapping[str, float] = field(default_factory=dict)
    # By feature, CACC's intervals in words.
    intervals: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    stack_weights: Mapping[str, float] = field(default_factory=dict)

    @property
    def event_rate(self) -> float | None:
        return self.model.event_rate
