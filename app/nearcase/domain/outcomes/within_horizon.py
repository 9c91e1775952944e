"""When an event or its absence counts, where the question is whether it came within a horizon."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import inf

import numpy as np

from nearcase.domain.outcomes.timing import Claim, Ruling, Standing, Timing, Wait
from nearcase.domain.spec.horizon import Horizon

NO_EVENT = 0.0
# Of the patients without the event. Leaving out this share raises the observed odds by a ninth.
MOST_CUT_SHORT = 0.1


@dataclass(frozen=True)
class WithinHorizon(Timing):
    """An event is known early and its absence only at the horizon, so the one waits for the other."""

    horizon: Horizon

    def ruling(self, claims: Iterable[Claim], now: datetime) -> Ruling:
        # The visits that are due and had no event, by whether they were followed to the horizon.
        followed, cut_short = array("d"), array("d")
        last_short = -inf
        for claim in claims:
            if self.horizon.after(claim.visit) <= now:
                visit, reaches = claim.visit.timestamp(), self._reaches_the_horizon(claim)
                if claim.outcome == NO_EVENT:
                    (followed if reaches else cut_short).append(visit)
                if not reaches:
                    last_short = max(last_short, visit)
        complete_to = _complete_to(followed, cut_short)

        def standing(claim: Claim) -> Standing:
            end = self.horizon.after(claim.visit)
            if now < end:
                return Standing(wait=Wait.FOR_THE_HORIZON)
            if claim.outcome == NO_EVENT and not self._reaches_the_horizon(claim):
                return Standing(wait=Wait.TO_BE_SENT_AGAIN)
            if min(last_short, claim.visit.timestamp()) > complete_to:
                return Standing(wait=Wait.FOR_OTHERS)
            return Standing(NO_EVENT if claim.at and claim.at > end else claim.outcome)

        return standing

    def _reaches_the_horizon(self, claim: Claim) -> bool:
        """Whether it was sent after the horizon and, if it says "no event", speaks for all of that time."""
        end = self.horizon.after(claim.visit)
        if claim.outcome != NO_EVENT or claim.at is None:
            return claim.sent_at >= end
        # A date alone is that day's start, and stands for the whole day.
        rest_of_day = timedelta(days=min(1, self.horizon.days / 7))
        return min(claim.at + rest_of_day, claim.sent_at) >= end


def _complete_to(followed: Sequence[float], cut_short: Sequence[float]) -> float:
    """The latest visit up to which nearly all without the event were followed to the horizon."""
    visits = np.sort(followed)
    # Among visits at one time those cut short come first, so that they weigh on all the others.
    short = np.searchsorted(np.sort(cut_short), visits, side="right")
    is_complete = short <= MOST_CUT_SHORT * (short + np.arange(1, len(visits) + 1))
    return float(visits.max(where=is_complete, initial=-inf))
