"""Outcomes that are reported by patient and date, as the outcomes of that patient's visits."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from enum import Enum
from typing import NamedTuple

from nearcase.domain.cases.case import Value
from nearcase.domain.cases.times import latest_meaning, start_of
from nearcase.domain.outcomes.timing import Timing
from nearcase.domain.outcomes.visits import NO_EVENT, FollowedVisit

# A state at the horizon may be measured this share of the horizon before or after its end.
HORIZON_WINDOW = 0.25


class PatientReport(NamedTuple):
    """One row about a patient."""

    row: int
    outcome: Value
    at: datetime | None
    # The visit that it is about, if it names one.
    observed_at: datetime | None = None


class VisitOutcome(NamedTuple):
    outcome: Value
    at: datetime | None
    # The row that reports it. None where it follows from `complete_until`.
    row: int | None


class Mismatch(Enum):
    """Why a row gives no visit an outcome."""

    NO_PATIENT = "this site has no score of this patient from this model."
    NO_VISIT = "the patient has no scored visit at this observed_at."
    NO_EARLIER_VISIT = "the patient has no scored visit on or before this date."
    NO_HORIZON = "no visit's horizon ends near this date, or another row's date is nearer to that end."
    SUPERSEDED = "another outcome of this patient takes precedence, such as an earlier event."


class Ambiguity(Enum):
    """Why a row may be wrong for the visit that it is given to."""

    SEVERAL_VISITS = (
        "the patient has several visits, and the row does not say which it is about. It is taken for the "
        'latest. Give "outcome_at", or the time of the visit as "observed_at".'
    )
    SECOND_EVENT = (
        "the patient has an earlier event on record, which this would replace. If both happened, list both."
    )


@dataclass
class Attribution:
    # By the position of each visit that gets one.
    outcomes: dict[int, VisitOutcome] = field(default_factory=dict)
    # By row.
    unmatched: dict[int, Mismatch] = field(default_factory=dict)
    ambiguous: dict[int, Ambiguity] = field(default_factory=dict)
    # By row, an earlier one that it contradicts.
    contradictions: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class AttributionRule:
    timing: Timing
    zone: tzinfo
    # The start of the last day up to which the reports hold every event. Only for a model that has events.
    complete_until: datetime | None = None
    # Whether a report may take the place of a recorded event that came before it.
    corrects: bool = True

    def attribute(self, visits: Sequence[FollowedVisit], reports: Sequence[PatientReport]) -> Attribution:
        """What the reports say of one patient's visits, which are given in order."""
        if not visits:
            return Attribution(unmatched={report.row: Mismatch.NO_PATIENT for report in reports})
        patient = _Patient(self, visits, [visit.observed_at for visit in visits])
        dated = []
        for report in reports:
            if report.at and not report.observed_at:
                dated.append(_Dated(report.at, latest_meaning(report.at, self.zone), report))
            else:
                patient.give_to_one_visit(report)
        if dated and self.timing.is_cumulative:
            patient.give_to_earlier_visits(sorted(dated, key=lambda one: one.at))
        elif dated:
            patient.give_to_nearest_visits(dated)
        if self.complete_until:
            patient.complete(self.complete_until, reports)
        return patient.found


class _Dated(NamedTuple):
    at: datetime
    # The end of its day, if it is a date alone.
    latest: datetime
    report: PatientReport


@dataclass(frozen=True)
class _Patient:
    rule: AttributionRule
    visits: Sequence[FollowedVisit]
    times: Sequence[datetime]
    found: Attribution = field(default_factory=Attribution)

    def give_to_one_visit(self, report: PatientReport) -> None:
        """Gives the report to the visit that it names, or else to the latest."""
        first, end = 0, len(self.visits)
        if named := report.observed_at:
            first, end = bisect_left(self.times, named), self._visits_by(named)
            if first == end:
                # A time that is written only to the minute still names its day.
                day = start_of(named.astimezone(self.rule.zone).date(), self.rule.zone)
                first, end = bisect_left(self.times, day), self._visits_by(day)
        if first == end:
            self.found.unmatched[report.row] = Mismatch.NO_VISIT
            return
        holds_for_all = self.rule.complete_until and report.outcome == NO_EVENT
        if end - first > 1 and self.visits[end - 1].outcome is None and not holds_for_all:
            self.found.ambiguous[report.row] = Ambiguity.SEVERAL_VISITS
        self._give(end - 1, report)

    def give_to_earlier_visits(self, dated: Sequence[_Dated]) -> None:
        """Gives each visit the first event after it or, without one, the last date known free of it."""
        events = [one for one in dated if one.report.outcome != NO_EVENT]
        free = [one for one in dated if one.report.outcome == NO_EVENT][-1:]
        for position, visit in enumerate(self.visits):
            first = bisect_left(events, visit.observed_at, key=lambda one: one.latest)
            following = events[first : first + 2] or [one for one in free if one.latest >= visit.observed_at]
            if following and position not in self.found.outcomes and self._takes(visit, following[0]):
                for one in following:
                    if one.at == following[0].at:
                        self._give(position, one.report)
        if events and free and not self.rule.timing.can_recur:
            event, later = events[-1], free[0]
            if event.latest < later.at and self._visits_by(event.at) == self._visits_by(later.at):
                self.found.contradictions[later.report.row] = event.report.row
        self._list_unused(dated, Mismatch.SUPERSEDED)

    def give_to_nearest_visits(self, dated: Sequence[_Dated]) -> None:
        """Gives each state to the visit before it or, with a horizon, to those whose horizon ends near it."""
        if (horizon := self.rule.timing.horizon) is None:
            for one in dated:
                if earlier := self._visits_by(one.at):
                    self._give(earlier - 1, one.report)
            self._list_unused(dated, Mismatch.SUPERSEDED)
            return
        in_order, window = sorted(dated, key=lambda one: one.at), timedelta(HORIZON_WINDOW * horizon.days)
        for position, end in enumerate(map(horizon.after, self.times)):
            after = bisect_left(in_order, end, key=lambda one: one.at)
            gap, nearest = min(
                (max(one.at - end, end - one.latest), at)
                for at, one in enumerate(in_order[max(after - 1, 0) : after + 1], max(after - 1, 0))
            )
            if gap <= window:
                for one in in_order[max(nearest - 1, 0) : nearest + 2]:
                    if one.at == in_order[nearest].at:
                        self._give(position, one.report)
        self._list_unused(dated, Mismatch.NO_HORIZON)

    def complete(self, until: datetime, reports: Sequence[PatientReport]) -> None:
        """Follows each visit without an event up to the patient's next event, or else up to that day."""
        timing, outcomes = self.rule.timing, self.found.outcomes
        visits = [
            FollowedVisit(visit.observed_at, (), *outcomes[at][:2]) if at in outcomes else visit
            for at, visit in enumerate(self.visits)
        ]
        events = sorted((visit for visit in visits if visit.has_event), key=_earliest_time)
        unplaced = (one for one in reports if one.row in self.found.unmatched and one.outcome != NO_EVENT)
        if any(one.observed_at for one in unplaced):
            # Nothing tells which visits came before that event.
            return
        had_one = bool(events) or any(one.outcome != NO_EVENT for one in reports)
        for position, visit in enumerate(visits[: self._visits_by(until)]):
            if visit.has_event or self._is_free_until(visit, until):
                continue
            row = outcomes[position].row if position in outcomes else None
            first = bisect_left(events, visit.known_until, key=_earliest_time)
            if not timing.is_cumulative:
                # What was found at one visit may have been there at the others.
                if not had_one:
                    outcomes[position] = VisitOutcome(NO_EVENT, None, row)
            elif first < len(events) and (event := events[first]).at:
                outcomes[position] = VisitOutcome(event.outcome or NO_EVENT, event.at, row)
            elif first < len(events):
                # An undated event came some time after its own visit.
                if (end := timing.due(visit.observed_at)) and end <= min(events[first].observed_at, until):
                    outcomes[position] = VisitOutcome(NO_EVENT, end, row)
            elif timing.can_recur or visit.outcome is not None or not had_one:
                outcomes[position] = VisitOutcome(NO_EVENT, max(until, visit.observed_at), row)

    def _takes(self, visit: FollowedVisit, new: _Dated) -> bool:
        """Whether the report is the visit's outcome, in place of any event that is recorded."""
        if not visit.has_event:
            return True
        if visit.at is None:
            return self.rule.corrects
        is_event, timing = new.report.outcome != NO_EVENT, self.rule.timing
        if not self.rule.corrects:
            return new.latest < visit.at
        if new.at <= latest_meaning(visit.at, self.rule.zone):
            return is_event or new.latest >= visit.at
        was_seen_between = self._visits_by(visit.at) < self._visits_by(new.at)
        # A death after a transplant corrects nothing, and nor does a readmission after a later discharge.
        if (is_event and new.report.outcome != visit.outcome) or (timing.can_recur and was_seen_between):
            return False
        end = timing.due(visit.observed_at)
        if is_event and (was_seen_between or (end and visit.at <= end < new.at)):
            self.found.ambiguous[new.report.row] = Ambiguity.SECOND_EVENT
        return True

    def _is_free_until(self, visit: FollowedVisit, until: datetime) -> bool:
        """Whether the visit's "no event" already says all that being free until then would."""
        if visit.outcome is None or not self.rule.timing.is_cumulative:
            return visit.outcome is not None
        return visit.known_until >= min(until, self.rule.timing.due(visit.observed_at) or until)

    def _give(self, position: int, report: PatientReport) -> None:
        visit, at = self.times[position], report.at
        # A date alone is that day's start, which is before a visit on the same day.
        if at and at < visit <= latest_meaning(at, self.rule.zone):
            at = visit
        given = self.found.outcomes.setdefault(position, VisitOutcome(report.outcome, at, report.row))
        is_same_time = given.at == at or not self.rule.timing.is_cumulative
        if given.row is not None and not (given.outcome == report.outcome and is_same_time):
            self.found.contradictions[report.row] = given.row

    def _list_unused(self, dated: Sequence[_Dated], reason: Mismatch) -> None:
        rows = {one.row for one in self.found.outcomes.values()}
        used = {(one.report.outcome, one.at) for one in dated if one.report.row in rows}
        for one in dated:
            if (one.report.outcome, one.at) not in used:
                is_early = one.latest < self.times[0]
                self.found.unmatched[one.report.row] = Mismatch.NO_EARLIER_VISIT if is_early else reason

    def _visits_by(self, moment: datetime) -> int:
        """How many visits there were by this time or, for a date alone, by the end of that day."""
        return bisect_right(self.times, latest_meaning(moment, self.rule.zone))


def _earliest_time(event: FollowedVisit) -> datetime:
    return event.at or event.observed_at
