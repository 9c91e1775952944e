"""When an outcome starts to count. Each kind of outcome has its `Timing`; this one waits for the horizon."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from enum import Enum, auto
from functools import partial

from nearcase.domain.cases.case import Sample, Value
from nearcase.domain.spec.horizon import Horizon


@dataclass(frozen=True, slots=True)
class Claim:
    """What a site has said of one visit."""

    visit: datetime
    outcome: Value
    # When it happened, or until when the patient is known to have been free of it, if that was stated.
    at: datetime | None
    sent_at: datetime


class Wait(Enum):
    FOR_THE_HORIZON = auto()
    # The horizon has passed, but what was sent stops short of it.
    TO_BE_SENT_AGAIN = auto()
    # It would bias the figures until other patients' outcomes are up to date.
    FOR_OTHERS = auto()


@dataclass(frozen=True, slots=True)
class Standing:
    """What a claim counts as. Follow-up can count in part while the rest of it waits."""

    # None if it does not count yet.
    outcome: Value | None = None
    days: float | None = None
    wait: Wait | None = None


Ruling = Callable[[Claim], Standing]


@dataclass(frozen=True)
class Timing:
    """For how things stand at the horizon, which nobody can say before it. Without one, all count at once."""

    horizon: Horizon | None

    def due(self, visit: datetime) -> datetime | None:
        """When the visit's outcome can first count. None if it need not wait."""
        return self.horizon.after(visit) if self.horizon else None

    def checked_date(
        self, visit: datetime, at: datetime | None, now: datetime, zone: tzinfo
    ) -> datetime | None:
        """The date to keep with an outcome. Raises InvalidInput for one that cannot be."""
        return at

    def check_sample(self, sample: Sample, now: datetime) -> None:
        """Raises InvalidInput for a sample whose times cannot be."""

    def doubt_of_update(self, samples: Sequence[Sample], now: datetime) -> str | None:
        """Why a memory looks updated for some outcomes alone, if it does."""
        return None

    def ruling(self, claims: Iterable[Claim], now: datetime) -> Ruling:
        """What each claim counts as, given all of a site's. It keeps a few bytes of each, and no more."""
        return partial(self._standing, now)

    def _standing(self, now: datetime, claim: Claim) -> Standing:
        due = self.due(claim.visit)
        if due is None or claim.sent_at >= due:
            return Standing(claim.outcome)
        return Standing(wait=Wait.FOR_THE_HORIZON if now < due else Wait.TO_BE_SENT_AGAIN)
