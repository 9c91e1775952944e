"""How many outcomes do not count yet, until when, and what a steward must send."""

from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nearcase.domain import wording
from nearcase.domain.outcomes.timing import ReportedOutcomes, Timing, Wait, as_datetime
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
    def of(cls, reports: ReportedOutcomes, waits: NDArray[np.int64], timing: Timing, zone: tzinfo) -> Self:
        """The count, from the reports and what each waits for."""
        ends = reports["due"][waits == Wait.FOR_THE_HORIZON]
        again, behind = (reports["visit"][waits == wait] for wait in (Wait.TO_BE_SENT_AGAIN, Wait.FOR_OTHERS))
        advice = []
        if len(ends):
            advice.append(
                f"Not due yet: {len(ends):,}. Their horizon of {timing.horizon} ends {_span(ends, zone)}. "
                "Send them again after it, since an earlier outcome does not say how it ended."
            )
        if len(again):
            advice.append(
                f"Known for less than the horizon of {timing.horizon}: {len(again):,}, of visits "
                f"{_span(again, zone)}. Send them again, as they stood at its end."
            )
        if len(behind):
            advice.append(
                f"Held back, since alone they would bias the risks: {len(behind):,}, of visits "
                f"{_span(behind, zone)}. Bring the patients without the event up to date."
            )
        first, last = (as_datetime(ends.min()), as_datetime(ends.max())) if len(ends) else (None, None)
        return cls(int(np.count_nonzero(waits)), len(ends), first, last, len(again), " ".join(advice))

    @property
    def notices(self) -> tuple[Notice, ...]:
        return (Notice("waiting", self.advice),) if self.count else ()


def _span(moments: NDArray[np.datetime64], zone: tzinfo) -> str:
    first, last = (wording.day(as_datetime(moment), zone) for moment in (moments.min(), moments.max()))
    return f"on {first}" if first == last else f"between {first} and {last}"
