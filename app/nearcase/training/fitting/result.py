"""What fitting a recipe gives: the model, and what a report shows of how it came about."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nearcase.bundle.model import Model
from nearcase.domain.scores.prediction import Notice
from nearcase.domain.spec import Spec
from nearcase.estimators.members.sigma import SigmaCurve


@dataclass(frozen=True, eq=False, kw_only=True)
class Findings:
    """Each recipe fills in its own."""

    notes: tuple[Notice, ...] = ()
    sigma_curve: SigmaCurve | None = None
    # By column, in standard deviations. A column with a small bandwidth matters more.
    bandwidths: Mapping[str, float] = field(default_factory=dict)
    # By feature, CACC's intervals in words.
    intervals: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    stack_weights: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Fit(Findings):
    # With `used` and `fewest_features` set.
    spec: Spec
    model: Model
    youden_threshold: float | None
