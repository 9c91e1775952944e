"""When an event or its absence counts, where the question is whether it came within a horizon."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from math import inf

import numpy as np
from numpy.typing import NDArray

from nearcase.domain.outcomes.timing import (
    EffectiveOutcomes,
    EligibilityRule,
    ReportedOutcomes,
    Timing,
    Wait,
    as_moment,
)
from nearcase.domain.outcomes.visits import NO_EVENT
from nearcase.domain.spec.horizon import Horizon

# Of the patients without the event. Leaving out this share raises the observed odds by a ninth.
MOST_CUT_SHORT = 0.1


@dataclass(frozen=True)
class WithinHorizon(Timing):
    """An event is known early and its absence only at the horizon, so the one waits for the other."""

    horizon: Horizon

    is_cumulative = True
    can_recur = True

    def eligibility_rule(self, reports: ReportedOutcomes, now: datetime) -> EligibilityRule:
        visits, reaches = _seconds(reports), self._reaches_the_horizon(reports)
        is_due = reports["due"] <= as_moment(now)
        no_event = is_due & (reports["outcome"] == NO_EVENT)
        last_short = visits.max(where=is_due & ~reaches, initial=-inf)
        complete_to = _complete_to(visits[no_event & reaches], visits[no_event & ~reaches])

        def effective(reports: ReportedOutcomes) -> EffectiveOutcomes:
            reasons = {
                Wait.FOR_THE_HORIZON: as_moment(now) < reports["due"],
                Wait.TO_BE_SENT_AGAIN: (reports["outcome"] == NO_EVENT) & ~self._reaches_the_horizon(reports),
                Wait.FOR_OTHERS: np.minimum(last_short, _seconds(reports)) > complete_to,
            }
            outcomes = np.where(reports["at"] > reports["due"], NO_EVENT, reports["outcome"])
            return EffectiveOutcomes.unless_waiting(
                outcomes, np.select(list(reasons.values()), list(reasons))
            )

        return effective

    def _reaches_the_horizon(self, reports: ReportedOutcomes) -> NDArray[np.bool_]:
        """Whether each was sent after the horizon and, if it says "no event", speaks for all of that time."""
        # A date alone is that day's start, and stands for the whole day.
        rest_of_day = np.timedelta64(timedelta(days=min(1, self.horizon.days / 7)))
        stops_short = (reports["outcome"] == NO_EVENT) & (reports["at"] + rest_of_day < reports["due"])
        return np.asarray((reports["sent_at"] >= reports["due"]) & ~stops_short)


def _seconds(reports: ReportedOutcomes) -> NDArray[np.float64]:
    return reports["visit"].astype(np.int64) / 1e6


def _complete_to(followed: NDArray[np.float64], cut_short: NDArray[np.float64]) -> float:
    """The latest visit up to which nearly all without the event were followed to the horizon."""
    visits = np.sort(followed)
    # Among visits at one time those cut short come first, so that they weigh on all the others.
    short = np.searchsorted(np.sort(cut_short), visits, side="right")
    is_complete = short <= MOST_CUT_SHORT * (short + np.arange(1, len(visits) + 1))
    return float(visits.max(where=is_complete, initial=-inf))
