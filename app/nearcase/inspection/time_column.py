"""The time that a horizon needs: which column it is, its unit, and that it counts from each row."""

import re
from collections.abc import Iterator, Sequence
from math import log

import numpy as np

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.matching import listed
from nearcase.domain.spec import Kind
from nearcase.domain.spec.horizon import DAYS_IN, Horizon
from nearcase.inspection.endings import LOST
from nearcase.inspection.findings import Answer, TableFinding
from nearcase.inspection.follow_up import Time
from nearcase.inspection.proposals import question, question_of_confirming
from nearcase.specs.table_column import TableColumn
from nearcase.specs.time_column import unit_in
from nearcase.tasks.time_to_event import CENSORED, LEAST_REACHING, NEARLY_THE_HORIZON

_PLACE = "outcome", "time_column"
_START = re.compile(r"start|begin|entry|enter|^(t|time)[_.]?0$|^from$", re.IGNORECASE)
_LEAST_PATIENTS = 5


def time_for_horizon(times: Sequence[Time], outcome: TableColumn, horizon: Horizon) -> TableFinding:
    """The question where a horizon has no time. It is proposed only if nothing about it is in doubt."""
    time, headers = times[0], [each.column.header for each in times]
    unit = unit_in(headers[0]) if time.column.kind is Kind.NUMBER else "days"
    message = (
        f"Without a time of follow-up the risk is for any time, not for {horizon}. Name it with --time"
        f"{'' if unit else ' and its --time-unit'}. If the outcome already says whether the event came "
        f"within {horizon}, leave the time out with --ignore."
    )
    answers = [Answer({_PLACE: header}, f"use {listed([header])} as the time") for header in headers]
    is_reached = unit and (time.values * DAYS_IN[unit] >= horizon.days).sum() >= LEAST_REACHING
    has_one_event = outcome.is_yes_or_no or sum(not LOST.fullmatch(key) for key in outcome.key_counts) == 2
    if len(times) == 1 and time.is_certain and is_reached and has_one_event:
        message = f"is this a time of follow-up? {time.evidence} {message}"
        return question("follow_up", headers[0], message, *answers, is_safe=True)
    without = Answer({_PLACE: None}, f"take the outcome as that within {horizon}")
    message = f"is its time in {listed(headers)}? {message}"
    return question("horizon", outcome.header, message, without, *answers, is_safe=False)


def time_unit(column: TableColumn, horizon: Horizon) -> Iterator[TableFinding]:
    """A question for numbers whose header states no unit. The one that suits the horizon comes first."""
    if column.kind is Kind.NUMBER and not unit_in(column.header) and (column.filled_values > 0).any():
        longest = float(np.quantile(column.filled_values[column.filled_values > 0], 0.9))
        units = sorted(DAYS_IN, key=lambda unit: abs(log(longest * DAYS_IN[unit] / (2 * horizon.days))))
        answers = [Answer({("outcome", "time_unit"): unit}, f"read it as {unit}") for unit in units]
        message = "its header states no unit. Add --time-unit with days, weeks, months or years."
        yield question("time_unit", column.header, message, *answers, is_safe=False)


def time_origin(
    time: Time, cohort: Cohort, horizon: Horizon, others: Sequence[TableColumn]
) -> Iterator[TableFinding]:
    """A question unless each row's time runs from that row to its patient's one ending."""
    if evidence := _of_patients(cohort, horizon) or _of_starts(time, others):
        message = (
            f"{evidence} A row's time must run from that row's measurements to the end of the patient's "
            "follow-up, and its outcome must say how that ended. Count them so, or keep only each patient's "
            "first row."
        )
        label = "take the times as they are"
        yield question_of_confirming("follow_up_from_each_row", time.column.header, message, label)


def _of_patients(cohort: Cohort, horizon: Horizon) -> str | None:
    assert cohort.days is not None
    groups, has_ended = cohort.groups, cohort.outcomes != CENSORED
    patients = (np.bincount(groups) > 1) & (np.bincount(groups, has_ended) > 0)
    is_cut_short = ~has_ended & (cohort.days < NEARLY_THE_HORIZON * horizon.days)
    has_intervals = np.bincount(groups, is_cut_short) > 0
    has_one_time = np.bincount(groups, cohort.days != cohort.days[groups]) == 0
    differs = np.nan_to_num(np.abs(cohort.rows - cohort.rows[groups])).any(axis=1)
    faults = {
        "are censored in one row and have an event in another, as where rows are intervals": has_intervals,
        "have the same time in all their rows, as if each counted from the first visit": has_one_time
        & (np.bincount(groups, differs) > 0),
    }
    for fault, among in faults.items():
        if (count := int((among & patients).sum())) >= max(_LEAST_PATIENTS, patients.sum() / 3):
            return f"{count:,} patients {fault}."
    return None


def _of_starts(time: Time, others: Sequence[TableColumn]) -> str | None:
    for column in others:
        is_named = _START.search(column.header) and column.kind is Kind.NUMBER and len(column.counts) > 2
        is_start = is_named and (column.values > time.values / 3).mean() > 0.1
        if (
            is_start
            and (column.values < time.values).mean() > 0.5
            and not (column.values > time.values).any()
        ):
            return f"it is never less than {listed([column.header])}, as the end of an interval is."
    return None
