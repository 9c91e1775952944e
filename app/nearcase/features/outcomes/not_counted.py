"""How many recorded outcomes quality does not judge, and why."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class Exclusion(StrEnum):
    RETRACTED = "retracted"
    SCORED_AFTER_OUTCOME = "scored_after_outcome"
    SCORED_LATE = "scored_late"
    ALREADY_REMEMBERED = "already_remembered"
    SCORED_AGAIN = "scored_again"
    SAME_PATIENT = "same_patient"
    WAITING = "waiting"
    OTHER_OUTCOME = "other_outcome"


_DRY_RUN = "Judge past patients with a dry run of an upload."
_WHY = {
    Exclusion.RETRACTED: "The score was retracted.",
    Exclusion.SCORED_AFTER_OUTCOME: f"The score was made after the outcome. {_DRY_RUN}",
    Exclusion.SCORED_LATE: (
        f"The score was made long after the visit, when other patients had already had the event. {_DRY_RUN}"
    ),
    Exclusion.ALREADY_REMEMBERED: "The memory already held the visit, with its outcome, when it was scored.",
    Exclusion.SCORED_AGAIN: "A later score of the same visit takes its place.",
    Exclusion.SAME_PATIENT: "A patient counts once in 365 days, by the first visit.",
    Exclusion.WAITING: "The outcome waits for its horizon, or for an update.",
    Exclusion.OTHER_OUTCOME: "An earlier version made the score, for another outcome, horizon or unit.",
}


@dataclass(frozen=True)
class ExclusionCount:
    code: Exclusion
    count: int
    message: str


@dataclass(frozen=True)
class NotCounted:
    count: int = 0
    # The commonest first. Each outcome has one.
    reasons: tuple[ExclusionCount, ...] = ()

    @classmethod
    def of(cls, tally: Counter[Exclusion]) -> Self:
        reasons = tuple(
            ExclusionCount(code, count, _WHY[code]) for code, count in tally.most_common() if count
        )
        return cls(tally.total(), reasons)
