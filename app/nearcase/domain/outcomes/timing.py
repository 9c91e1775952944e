"""When an outcome starts to count. Each kind of outcome has its `Timing`; this one waits for the horizon."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from enum import IntEnum
from functools import partial
from math import isnan
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearcase.domain.cases.case import Sample
from nearcase.domain.spec import Spec
from nearcase.domain.spec.horizon import Horizon

# In UTC, and NaT where there is none.
MOMENT = np.dtype("<M8[us]")
# The fields of `ReportedOutcome`, and when each is due.
REPORTED_OUTCOME = np.dtype(
    [("visit", MOMENT), ("outcome", "<f8"), ("at", MOMENT), ("sent_at", MOMENT), ("due", MOMENT)]
)
# An array of records that have those fields.
ReportedOutcomes = NDArray[Any]
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


def as_moments(times: Iterable[datetime | None]) -> NDArray[np.datetime64]:
    """The times as an array of MOMENT, with NaT for None. Shape (times,)."""
    return np.array([None if time is None else (time - _EPOCH) // _MICROSECOND for time in times], MOMENT)


def as_moment(time: datetime) -> np.datetime64:
    return np.datetime64((time - _EPOCH) // _MICROSECOND, "us")


def as_datetime(moment: np.datetime64) -> datetime:
    return _EPOCH + int(moment.astype(np.int64)) * _MICROSECOND


def reports_among(records: ReportedOutcomes, positions: NDArray[np.int64]) -> ReportedOutcomes:
    """Those records, without any further fields, which would be slow to copy."""
    reports = np.empty(len(positions), REPORTED_OUTCOME)
    for name in REPORTED_OUTCOME.names or ():
        reports[name] = records[name][positions]
    return reports


class ReportedOutcome(NamedTuple):
    """What a site has said of one visit."""

    visit: datetime
    # As in a cohort.
    outcome: float
    # When it happened, or until when the patient is known to have been free of it, if that was stated.
    at: datetime | None
    sent_at: datetime


class Wait(IntEnum):
    FOR_NOTHING = 0
    FOR_THE_HORIZON = 1
    # The horizon has passed, but what was sent stops short of it.
    TO_BE_SENT_AGAIN = 2
    # It would bias the figures until other patients' outcomes are up to date.
    FOR_OTHERS = 3


class EffectiveOutcomes(NamedTuple):
    """What each report counts as. Follow-up can count in part while the rest of it waits."""

    # NaN where it does not count yet.
    outcomes: NDArray[np.float64]
    # NaN but for follow-up.
    days: NDArray[np.float64]
    waits: NDArray[np.int64]

    @classmethod
    def unless_waiting(cls, outcomes: NDArray[np.float64], waits: NDArray[np.int64]) -> "EffectiveOutcomes":
        """The outcomes, with NaN for each that waits."""
        return cls(np.where(waits, np.nan, outcomes), np.full(len(waits), np.nan), waits)

    @property
    def counts(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.outcomes)

    def holding(self, is_held: NDArray[np.bool_]) -> "EffectiveOutcomes":
        """The same, in which these wait for the other patients' outcomes."""
        outcomes, days = (np.where(is_held, np.nan, each) for each in (self.outcomes, self.days))
        return EffectiveOutcomes(outcomes, days, np.where(is_held, Wait.FOR_OTHERS, self.waits))

    def applied_to(self, sample: Sample, position: int, spec: Spec) -> Sample:
        """The sample, with the outcome and the days that the report at this position counts as."""
        outcome, days = float(self.outcomes[position]), float(self.days[position])
        value = spec.outcome.classes[int(outcome)].name if isinstance(sample.outcome, str) else outcome
        return replace(sample, outcome=value, days=None if isnan(days) else days)


EligibilityRule = Callable[[ReportedOutcomes], EffectiveOutcomes]


@dataclass(frozen=True)
class Timing:
    """For how things stand at the horizon, which nobody can say before it. Without one, all count at once."""

    horizon: Horizon | None

    # Whether an outcome says what happened from the visit up to its date, and not how things stood then.
    is_cumulative: ClassVar[bool] = False
    # Whether a patient who is seen after an event is at risk of it again.
    can_recur: ClassVar[bool] = False

    def due(self, visit: datetime) -> datetime | None:
        """When the visit's outcome can first count. None if it need not wait."""
        return self.horizon.after(visit) if self.horizon else None

    def reports(self, listed: Sequence[ReportedOutcome]) -> ReportedOutcomes:
        """The outcomes as records of REPORTED_OUTCOME, of shape (outcomes,)."""
        reports = np.empty(len(listed), REPORTED_OUTCOME)
        reports["outcome"] = [one.outcome for one in listed]
        reports["due"] = as_moments(self.due(one.visit) for one in listed)
        for name in ("visit", "at", "sent_at"):
            reports[name] = as_moments(getattr(one, name) for one in listed)
        return reports

    def checked_date(
        self, visit: datetime, at: datetime | None, now: datetime, zone: tzinfo
    ) -> datetime | None:
        """The date to keep with an outcome. Raises InvalidInput for one that cannot be."""
        return at

    def check_sample(self, sample: Sample, now: datetime) -> None:
        """Raises InvalidInput for a sample whose times cannot be."""

    def selective_update(self, samples: Sequence[Sample], now: datetime) -> str | None:
        """Why a memory looks updated for some outcomes alone, if it does."""
        return None

    def eligibility_rule(self, reports: ReportedOutcomes, now: datetime) -> EligibilityRule:
        """What any reports count as, given all of a site's."""
        return partial(self._effective, as_moment(now))

    def _effective(self, now: np.datetime64, reports: ReportedOutcomes) -> EffectiveOutcomes:
        if_early = np.where(now < reports["due"], Wait.FOR_THE_HORIZON, Wait.TO_BE_SENT_AGAIN)
        waits = np.where(reports["sent_at"] < reports["due"], if_early, Wait.FOR_NOTHING)
        return EffectiveOutcomes.unless_waiting(reports["outcome"], waits)
