"""How many outcomes do not count yet, until when, and what a steward must send."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Self

from nearcase.domain import wording
from nearcase.domain.outcomes.timing import Timing, Wait
from nearcase.domain.scores.prediction import Notice


@dataclass(frozen=True)
class Waiting:
    count: int = 0
    # Those whose horizon has not passed, and when the first and the last of them does.
    not_due: int = 0
    next_due: datetime | None = None
    until: datetime | None = None
    # Those whose horizon has passed, but which say nothing of its end.
    to_send_again: int = 0
    advice: str = ""

    @classmethod
    def of(cls, waits: Iterable[tuple[datetime, Wait | None]], timing: Timing, zone: tzinfo) -> Self:
        """The count, from each visit's time and what it waits for."""
        visits: dict[Wait, list[datetime]] = {wait: [] for wait in Wait}
        for visit, wait in waits:
            if wait:
                visits[wait].append(visit)
        ends = [end for visit in visits[Wait.FOR_THE_HORIZON] if (end := timing.due(visit))]
        again, behind = visits[Wait.TO_BE_SENT_AGAIN], visits[Wait.FOR_OTHERS]
        advice = []
        if ends:
            advice.append(
                f"Not due yet: {len(ends):,}. Their horizon of {timing.horizon} ends {_span(ends, zone)}. "
                "Send them again after it, since an earlier outcome does not say how it ended."
            )
        if again:
            advice.append(
                f"Known for less than the horizon of {timing.horizon}: {len(again):,}, of visits "
                f"{_span(again, zone)}. Send them again, as they stood at its end."
            )
        if behind:
            advice.append(
                f"Held back, since alone they would bias the risks: {len(behind):,}, of visits "
                f"{_span(behind, zone)}. Bring the patients without the event up to date."
            )
        first, last = min(ends, default=None), max(ends, default=None)
        return cls(sum(map(len, visits.values())), len(ends), first, last, len(again), " ".join(advice))

    @property
    def notices(self) -> tuple[Notice, ...]:
        return (Notice("waiting", self.advice),) if self.count else ()


def _span(moments: list[datetime], zone: tzinfo) -> str:
    first, last = wording.day(min(moments), zone), wording.day(max(moments), zone)
    return f"on {first}" if first == last else f"between {first} and {last}"
