"""When a patient's results say that they had a model's event."""

from collections.abc import Iterable
from datetime import datetime

from nearcase.domain.results.conditions import doubt_about
from nearcase.domain.results.reports import Report
from nearcase.domain.results.result import DIED, Concept
from nearcase.domain.spec import Outcome
from nearcase.domain.spec.codes import standard


def is_coded_event(outcome: Outcome, diagnosis: Concept) -> bool:
    return not diagnosis.codes.isdisjoint(map(standard, outcome.codes))


def event_times(outcome: Outcome, reports: Iterable[Report]) -> set[datetime]:
    """Of the reports that count. An event with no exact date has none, since it may be past the horizon."""
    times: set[datetime | None] = set()
    for result in (one.result for one in reports):
        is_death = outcome.death and result.concept == DIED and result.flag
        is_diagnosed = (
            result.is_diagnosis and is_coded_event(outcome, result.concept) and not doubt_about(result)
        )
        if (is_death or is_diagnosed) and (span := result.effective or result.issued):
            times.add(span.moment)
    return set(filter(None, times))
