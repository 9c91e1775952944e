"""When an event or its absence counts, where the question is whether it came within a horizon."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from math import inf

import numpy as np
from numpy.typing import NDArray

from nearcase.domain.outcomes.timing import Claims, Ruling, Standings, Timing, Wait, as_moment
from nearcase.domain.spec.horizon import Horizon

NO_EVENT = 0.0
# Of the patients without the event. Leaving out this share raises the observed odds by a ninth.
MOST_CUT_SHORT = 0.1


@dataclass(frozen=True)
class WithinHorizon(Timing):
    """An event is known early and its absence only at the horizon, so the one waits for the other."""

    horizon: Horizon

    def ruling(self, claims: Claims, now: datetime) -> Ruling:
        visits, reaches = _seconds(claims), self._reaches_the_horizon(claims)
        is_due = claims["due"] <= as_moment(now)
        no_event = is_due & (claims["outcome"] == NO_EVENT)
        last_short = visits.max(where=is_due & ~reaches, initial=-inf)
        complete_to = _complete_to(visits[no_event & reaches], visits[no_event & ~reaches])

        def standings(claims: Claims) -> Standings:
            reasons = {
                Wait.FOR_THE_HORIZON: as_moment(now) < claims["due"],
                Wait.TO_BE_SENT_AGAIN: (claims["outcome"] == NO_EVENT) & ~self._reaches_the_horizon(claims),
                Wait.FOR_OTHERS: np.minimum(last_short, _seconds(claims)) > complete_to,
            }
            outcomes = np.where(claims["at"] > claims["due"], NO_EVENT, claims["outcome"])
            return Standings.unless_waiting(outcomes, np.select(list(reasons.values()), list(reasons)))

        return standings

    def _reaches_the_horizon(self, claims: Claims) -> NDArray[np.bool_]:
        """Whether each was sent after the horizon and, if it says "no event", speaks for all of that time."""
        # A date alone is that day's start, and stands for the whole day.
        rest_of_day = np.timedelta64(timedelta(days=min(1, self.horizon.days / 7)))
        stops_short = (claims["outcome"] == NO_EVENT) & (claims["at"] + rest_of_day < claims["due"])
        return np.asarray((claims["sent_at"] >= claims["due"]) & ~stops_short)


def _seconds(claims: Claims) -> NDArray[np.float64]:
    return claims["visit"].astype(np.int64) / 1e6


def _complete_to(followed: NDArray[np.float64], cut_short: NDArray[np.float64]) -> float:
    """The latest visit up to which nearly all without the event were followed to the horizon."""
    visits = np.sort(followed)
    # Among visits at one time those cut short come first, so that they weigh on all the others.
    short = np.searchsorted(np.sort(cut_short), visits, side="right")
    is_complete = short <= MOST_CUT_SHORT * (short + np.arange(1, len(visits) + 1))
    return float(visits.max(where=is_complete, initial=-inf))
