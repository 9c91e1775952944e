"""When an event or its absence counts, where the question is whether it came within a horizon."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from nearcase.domain.outcomes.timing import Claim, Ruling, Standing, Timing, Wait
from nearcase.domain.spec.horizon import Horizon

NO_EVENT = 0.0
# Of the patients without the event. Leaving out this share raises the observed odds by a ninth.
MOST_CUT_SHORT = 0.1


@dataclass(frozen=True)
class WithinHorizon(Timing):
    """An event is known early and its absence only at the horizon, so the one waits for the other."""

    horizon: Horizon

    def ruling(self, claims: Sequence[Claim], now: datetime) -> Ruling:
        due = [claim for claim in claims if self.horizon.after(claim.visit) <= now]
        complete_to = self._complete_to(due)
        later = [claim for claim in due if complete_to is None or claim.visit > complete_to]
        is_all_complete = all(map(self._reaches_the_horizon, later))

        def standing(claim: Claim) -> Standing:
            end = self.horizon.after(claim.visit)
            if now < end:
                return Standing(wait=Wait.FOR_THE_HORIZON)
            if claim.outcome == NO_EVENT and not self._reaches_the_horizon(claim):
                return Standing(wait=Wait.TO_BE_SENT_AGAIN)
            if not is_all_complete and (complete_to is None or claim.visit > complete_to):
                return Standing(wait=Wait.FOR_OTHERS)
            return Standing(NO_EVENT if claim.at and claim.at > end else claim.outcome)

        return standing

    def _complete_to(self, claims: Sequence[Claim]) -> datetime | None:
        """The latest visit up to which nearly all without the event were followed to the horizon."""
        # Among visits at one time those cut short come first, so that they weigh on all the others.
        free = sorted(
            (one.visit, self._reaches_the_horizon(one)) for one in claims if one.outcome == NO_EVENT
        )
        latest, cut_short = None, 0
        for count, (visit, reaches) in enumerate(free, 1):
            cut_short += not reaches
            if reaches and cut_short <= MOST_CUT_SHORT * count:
                latest = visit
        return latest

    def _reaches_the_horizon(self, claim: Claim) -> bool:
        """Whether it was sent after the horizon and, if it says "no event", speaks for all of that time."""
        end = self.horizon.after(claim.visit)
        if claim.outcome != NO_EVENT or claim.at is None:
            return claim.sent_at >= end
        # A date alone is that day's start, and stands for the whole day.
        rest_of_day = timedelta(days=min(1, self.horizon.days / 7))
        return min(claim.at + rest_of_day, claim.sent_at) >= end
