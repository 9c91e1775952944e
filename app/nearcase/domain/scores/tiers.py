"""Low, medium and high."""

from dataclasses import dataclass
from enum import StrEnum

from nearcase.domain.errors import InvalidInput


class Tier(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


@dataclass(frozen=True)
class TierCutoffs:
    low_below: float = 0.3
    high_above: float = 0.7

    def __post_init__(self) -> None:
        if not 0 < self.low_below <= self.high_above < 1:
            raise InvalidInput(
                "Tier cut-offs are probabilities with 0 < low_below <= high_above < 1. Write 5% as 0.05."
            )

    def tier_of(self, probability: float) -> Tier:
        if probability < self.low_below:
            return Tier.LOW
        return Tier.HIGH if probability > self.high_above else Tier.MEDIUM
