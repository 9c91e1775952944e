"""What a model says of one case."""

from collections.abc import Mapping
from dataclasses import dataclass

from nearcase.domain.cases.case import Value

DECIMALS = 6
UNFAMILIAR = "unfamiliar"


@dataclass(frozen=True, slots=True)
class Notice:
    """A warning: `code` is for programs, and `message` for people."""

    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Interval:
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Prediction:
    """Numbers are already rounded to DECIMALS, and a probability lies strictly between 0 and 1."""

    # The event's probability or, with several classes, that of any class but the healthy one.
    probability: float | None = None
    probabilities: Mapping[str, float] | None = None
    predicted_class: str | None = None
    value: float | None = None
    interval: Interval | None = None
    imputed: tuple[str, ...] = ()
    warnings: tuple[Notice, ...] = ()

    @property
    def is_unfamiliar(self) -> bool:
        return any(notice.code == UNFAMILIAR for notice in self.warnings)


@dataclass(frozen=True, slots=True)
class Driver:
    """How much higher the score is with this value than with typical ones. An association, not a cause."""

    feature: str
    value: Value
    effect: float


@dataclass(frozen=True, slots=True)
class SimilarCases:
    """Figures over the nearest remembered rows, never fewer than ten."""

    count: int
    event_rate: float | None = None
    mean_value: float | None = None


@dataclass(frozen=True, slots=True)
class Explanation:
    # The largest effect comes first.
    drivers: tuple[Driver, ...]
    similar_cases: SimilarCases
