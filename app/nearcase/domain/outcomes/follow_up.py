"""How much of each patient's follow-up counts: all, unless events are reported further than their absence."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from math import inf, log

import numpy as np

from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.times import LEEWAY
from nearcase.domain.errors import InvalidInput
from nearcase.domain.outcomes.timing import Claim, Ruling, Standing, Timing, Wait
from nearcase.domain.spec import OBSERVED_AT
from nearcase.domain.spec.horizon import Horizon

CENSORED = 0.0
# Follow-up is cut only within this last share of the censored patients, so that a cut costs little.
LAST_SHARE = 0.1
# The odds against chance that a cut needs. Where events are rare, three past the last censored give them.
LEAST_ODDS = 500
LEAST_USUAL_SHARE = 0.1
_DAY = timedelta(days=1)
# Of a day: under a second, and enough to make equal lengths compare equal.
_DECIMALS = 6


@dataclass(frozen=True)
class FollowUp(Timing):
    """An outcome is how follow-up ended, and its date."""

    horizon: Horizon

    def due(self, visit: datetime) -> None:
        return None

    def checked_date(self, visit: datetime, at: datetime | None, now: datetime, zone: tzinfo) -> datetime:
        if at is None:
            raise InvalidInput("missing. Give the date of the event, or the last date known free of it.")
        if at.astimezone(zone).date() < visit.astimezone(zone).date():
            raise InvalidInput("before the visit that was scored. Check the date and the score_id.")
        if at > now + LEEWAY:
            raise InvalidInput("counted from the visit, it ends in the future. Give the time so far.")
        # A date alone is that day's start, which is before a visit on the same day.
        return max(at, visit)

    def check_sample(self, sample: Sample, now: datetime) -> None:
        start = sample.case.observed_at
        if start and sample.days and start + sample.days * _DAY > now + LEEWAY:
            raise InvalidInput(
                f'counted from "{OBSERVED_AT}", this follow-up ends in the future. '
                "Give the time so far, and check its unit and the date."
            )

    def doubt_of_update(self, samples: Sequence[Sample], now: datetime) -> str | None:
        claims = [
            Claim(start, one.outcome, start + one.days * _DAY, now)
            for one in samples
            if (start := one.case.observed_at) and one.days is not None
        ]
        ruling = self.ruling(claims, now)
        if not any(ruling(claim).wait for claim in claims):
            return None
        return (
            "the events would be followed further than the patients without one, which makes every risk too "
            "high. Bring those patients' follow-up up to date in the same upload."
        )

    def ruling(self, claims: Iterable[Claim], now: datetime) -> Ruling:
        """Everyone's follow-up is cut where the censored stop and events go on.

        Past that point only patients with an event would be at risk. A cut that is the same for all takes no
        account of who had one, so what is left is unbiased.
        """
        measures = _start, _end, _days
        censored, ended = ([array("d") for _ in measures] for _ in range(2))
        for claim in claims:
            if claim.outcome == CENSORED or _days(claim) <= self.horizon.days:
                columns = censored if claim.outcome == CENSORED else ended
                for column, measure in zip(columns, measures, strict=True):
                    column.append(measure(claim))
        for column in (*censored, *ended):
            np.asarray(column).sort()  # In place, since the two share their memory.
        last_visit, last_date, most_days = map(_cut, censored, ended)

        def standing(claim: Claim) -> Standing:
            if _start(claim) <= last_visit and _end(claim) <= last_date and _days(claim) <= most_days:
                return Standing(claim.outcome, _days(claim))
            days = min(most_days, last_date - _start(claim))
            if _start(claim) > last_visit or days <= 0:
                return Standing(wait=Wait.FOR_OTHERS)
            return Standing(CENSORED, days, None if claim.outcome == CENSORED else Wait.FOR_OTHERS)

        return standing


def _cut(censored: Sequence[float], ended: Sequence[float]) -> float:
    """The point past which events most clearly take over, or infinity. Both lists are in order."""

    def evidence(point: float) -> float:
        """The log likelihood ratio for a higher share of events past the point than up to it."""
        events_before, others_before = bisect_right(ended, point), bisect_right(censored, point)
        events, others = len(ended) - events_before, len(censored) - others_before
        usual = max(events_before / max(events_before + others_before, 1), LEAST_USUAL_SHARE)
        share = events / max(events + others, 1)
        if share <= max(usual, 0.5):
            return 0
        return events * log(share / usual) + (others and others * log((1 - share) / (1 - usual)))

    last = censored[int(len(censored) * (1 - LAST_SHARE)) :]
    point = max(reversed(last), key=evidence, default=-inf)
    return point if evidence(point) > log(LEAST_ODDS) else inf


def _start(claim: Claim) -> float:
    return claim.visit.timestamp() / _DAY.total_seconds()


def _end(claim: Claim) -> float:
    # A sender's clock may be ahead, but nobody knows more than has happened.
    return min(claim.at or claim.sent_at, claim.sent_at).timestamp() / _DAY.total_seconds()


def _days(claim: Claim) -> float:
    return max(round(_end(claim) - _start(claim), _DECIMALS), 0)
