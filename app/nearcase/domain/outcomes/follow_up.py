"""How much of each patient's follow-up counts: all, unless events are reported further than their absence."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from math import inf, log

import numpy as np
from numpy.typing import NDArray

from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.times import LEEWAY
from nearcase.domain.errors import InvalidInput
from nearcase.domain.outcomes.timing import (
    EffectiveOutcomes,
    EligibilityRule,
    ReportedOutcome,
    ReportedOutcomes,
    Timing,
    Wait,
)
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
_Days = NDArray[np.float64]


@dataclass(frozen=True)
class FollowUp(Timing):
    """An outcome is how follow-up ended, and its date."""

    horizon: Horizon

    is_cumulative = True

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

    def selective_update(self, samples: Sequence[Sample], now: datetime) -> str | None:
        reports = self.reports(
            [
                ReportedOutcome(start, float(one.outcome), start + one.days * _DAY, now)
                for one in samples
                if (start := one.case.observed_at) and one.days is not None
            ]
        )
        if not self.eligibility_rule(reports, now)(reports).waits.any():
            return None
        return (
            "the events would be followed further than the patients without one, which makes every risk too "
            "high. Bring those patients' follow-up up to date in the same upload."
        )

    def eligibility_rule(self, reports: ReportedOutcomes, now: datetime) -> EligibilityRule:
        """Everyone's follow-up is cut where the censored stop and events go on.

        Past that point only patients with an event would be at risk. A cut that is the same for all takes no
        account of who had one, so what is left is unbiased.
        """
        start, end, days = _measures(reports)
        is_censored = reports["outcome"] == CENSORED
        has_ended = ~is_censored & (days <= self.horizon.days)
        last_visit, last_date, most_days = (
            _cut(np.sort(each[is_censored]), np.sort(each[has_ended])) for each in (start, end, days)
        )

        def effective(reports: ReportedOutcomes) -> EffectiveOutcomes:
            start, end, days = _measures(reports)
            is_whole = (start <= last_visit) & (end <= last_date) & (days <= most_days)
            cut_days = np.minimum(most_days, last_date - start)
            is_cut = ~is_whole & (start <= last_visit) & (cut_days > 0)
            loses_nothing = is_whole | (is_cut & (reports["outcome"] == CENSORED))
            return EffectiveOutcomes(
                np.select([is_whole, is_cut], [reports["outcome"], CENSORED], np.nan),
                np.select([is_whole, is_cut], [days, cut_days], np.nan),
                np.where(loses_nothing, Wait.FOR_NOTHING, Wait.FOR_OTHERS),
            )

        return effective


def _cut(censored: _Days, ended: _Days) -> float:
    """The point past which events most clearly take over, or infinity. Both arrays are in order."""
    # The latest first, so that it wins a tie.
    points = censored[int(len(censored) * (1 - LAST_SHARE)) :][::-1] if len(censored) else np.array([-inf])
    events_before, others_before = (each.searchsorted(points, side="right") for each in (ended, censored))
    events, others = len(ended) - events_before, len(censored) - others_before
    usual = np.maximum(events_before / np.maximum(events_before + others_before, 1), LEAST_USUAL_SHARE)
    share = events / np.maximum(events + others, 1)
    rises = share > np.maximum(usual, 0.5)
    points, events, others, usual, share = (each[rises] for each in (points, events, others, usual, share))
    # The log likelihood ratio for a higher share of events past the point than up to it.
    evidence = events * np.log(share / usual) + others * np.log(np.where(others, 1 - share, 1) / (1 - usual))
    return float(points[evidence.argmax()]) if evidence.max(initial=0) > log(LEAST_ODDS) else inf


def _measures(reports: ReportedOutcomes) -> tuple[_Days, _Days, _Days]:
    """When each follow-up starts and ends, in days since 1970, and its length."""
    # A sender's clock may be ahead, but nobody knows more than has happened.
    moments = reports["visit"], np.fmin(reports["at"], reports["sent_at"])
    start, end = (each.astype(np.int64) / 1e6 / _DAY.total_seconds() for each in moments)
    return start, end, np.maximum((end - start).round(_DECIMALS), 0)
