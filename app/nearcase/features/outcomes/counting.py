"""Which score an outcome judges. The rules take a site's outcomes as one array, since they may be many."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearcase.domain.cases.case import Value
from nearcase.domain.outcomes.timing import MOMENT, REPORTED_OUTCOME, ReportedOutcome, Timing, as_moments
from nearcase.domain.outcomes.visits import EPISODE
from nearcase.domain.scores.score import Score
from nearcase.domain.spec import Category, positions_of
from nearcase.domain.spec.horizon import Horizon
from nearcase.features.outcomes.not_counted import Exclusion

# A score is late once this share of the horizon has gone by since its visit.
LATE = 0.05
MOST_EVENTS_LOST = 0.1

OUTCOME_RECORD = np.dtype(
    [
        *((name, REPORTED_OUTCOME[name]) for name in REPORTED_OUTCOME.names or ()),
        # The `numbers_of` the score's id and its `patient_numbers`.
        ("score", "<u8"),
        ("patient", "<u8"),
        ("seq", "<i8"),
        ("scored_at", MOMENT),
        ("recorded_at", MOMENT),
        ("is_event", "?"),
        ("is_retracted", "?"),
        ("is_held", "?"),
    ],
    align=True,
)
# An array of records with those fields, `in_order`. The outcome is NaN if today's model cannot read it.
OutcomeRecords = NDArray[Any]
Positions = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class RecordedOutcome:
    score: Score
    # The identifier that the score is filed under now.
    patient_id: str | None
    outcome: Value
    # The version whose spec the outcome was read by.
    model_version: str
    # When it happened, if that was stated.
    outcome_at: datetime | None
    # When an outcome of this score was first sent, and when this one was.
    recorded_at: datetime
    sent_at: datetime
    # The score's order of arrival.
    seq: int
    # Whether it is an event that was reported alone, and does not count yet.
    is_held: bool = False


def numbers_of(names: Iterable[str]) -> NDArray[np.uint64]:
    """A number for each, the same on every server. Among a million, two share one at a chance of 3e-8."""
    return np.frombuffer(b"".join(blake2b(name.encode(), digest_size=8).digest() for name in names), "<u8")


def patient_numbers(scores: Iterable[tuple[str | None, str]]) -> NDArray[np.uint64]:
    """From each score's patient and id. A score that names nobody is a patient of its own."""
    return numbers_of(patient_id or f"\0{score_id}" for patient_id, score_id in scores)


def basic_records(
    recorded: Sequence[RecordedOutcome], values: Sequence[Value], classes: Sequence[Category], timing: Timing
) -> OutcomeRecords:
    """A record for each, in the order given. `values` are their outcomes as today's model reads them."""
    positions = positions_of(classes)
    encoded = [positions[value] if isinstance(value, str) else value for value in values]
    records = np.zeros(len(recorded), OUTCOME_RECORD)
    records[list(REPORTED_OUTCOME.names or ())] = timing.reports(
        [
            ReportedOutcome(one.score.observed_at, outcome, one.outcome_at, one.sent_at)
            for one, outcome in zip(recorded, encoded, strict=True)
        ]
    )
    records["score"] = numbers_of(one.score.id for one in recorded)
    records["patient"] = patient_numbers((one.patient_id, one.score.id) for one in recorded)
    records["seq"] = [one.seq for one in recorded]
    records["scored_at"] = as_moments(one.score.scored_at for one in recorded)
    records["recorded_at"] = as_moments(one.recorded_at for one in recorded)
    records["is_event"] = [value != 0 for value in values]
    records["is_retracted"] = [one.score.retracted_at is not None for one in recorded]
    records["is_held"] = [one.is_held for one in recorded]
    return records


def in_order(records: NDArray[Any]) -> Positions:
    """The positions by patient, then by visit, then by when each was scored."""
    order = np.argsort(records["patient"], kind="stable")
    # Most patients have one outcome, and sorting by four fields is slow.
    is_first = _is_first(records["patient"][order])
    shared = ~(is_first & np.roll(is_first, -1))
    theirs = order[shared]
    order[shared] = theirs[
        np.lexsort([records[name][theirs] for name in ("seq", "scored_at", "visit", "patient")])
    ]
    return order


def visit_numbers(records: OutcomeRecords) -> Positions:
    """A rising number that the scores of one visit share."""
    return np.cumsum(_is_first(records["patient"]) | _is_first(records["visit"])) - 1


def stands(records: OutcomeRecords) -> NDArray[np.bool_]:
    """Whether each outcome's score is unretracted, and of a visit from before it."""
    return np.asarray(~records["is_retracted"] & ~(records["at"] < records["visit"]))


def one_for_each_visit(records: OutcomeRecords) -> Positions:
    """The position of each visit's readable outcome that `stands`. Of two scores of one visit, the later."""
    return _last_of_each(
        np.flatnonzero(stands(records) & ~np.isnan(records["outcome"])), visit_numbers(records)
    )


def counting(records: OutcomeRecords, horizon: Horizon | None, left_out: Counter[Exclusion]) -> Positions:
    """The outcomes that count. The other readable ones are tallied.

    A patient counts once in 365 days, by the first visit whose score was a real forecast. Choosing by the
    outcome, or the visit nearest to it, would make the model look better or worse than it is.
    """
    chosen, visits = np.flatnonzero(~np.isnan(records["outcome"])), visit_numbers(records)

    def keep(kept: Positions, others_are: Exclusion) -> Positions:
        left_out[others_are] += len(chosen) - len(kept)
        return kept

    chosen = keep(chosen[~_scored_late(records, horizon)[chosen]], Exclusion.SCORED_LATE)
    known_since = np.full(len(records), np.iinfo(np.int64).max)
    np.minimum.at(
        known_since, visits[chosen], np.fmin(records["recorded_at"], records["at"])[chosen].view(np.int64)
    )
    in_hindsight = records["scored_at"] > known_since[visits].view(MOMENT)
    chosen = keep(chosen[~records["is_retracted"][chosen]], Exclusion.RETRACTED)
    chosen = keep(chosen[~in_hindsight[chosen]], Exclusion.SCORED_AFTER_OUTCOME)
    chosen = keep(_last_of_each(chosen, visits), Exclusion.SCORED_AGAIN)
    return keep(
        chosen[starts_an_episode(records["patient"][chosen], records["visit"][chosen])],
        Exclusion.SAME_PATIENT,
    )


def _scored_late(records: OutcomeRecords, horizon: Horizon | None) -> NDArray[np.bool_]:
    """The scores that are ruled out for being made well after their visits.

    An event that came in between rules its own score out, and where that is common the rest must go too, or
    only the patients who stayed well would be judged.
    """
    if horizon is None:
        return np.zeros(len(records), np.bool_)
    is_late = (records["scored_at"] - records["visit"]) / np.timedelta64(1, "D") > LATE * horizon.days
    visits = one_for_each_visit(records)
    events = visits[(is_late & records["is_event"])[visits]]
    lost = np.count_nonzero(records["at"][events] < records["scored_at"][events])
    return np.asarray(is_late & (lost > MOST_EVENTS_LOST * len(events)))


def starts_an_episode(patients: NDArray[np.uint64], visits: NDArray[np.datetime64]) -> NDArray[np.bool_]:
    """Whether each visit is its patient's first, or 365 days after the last such. They are `in_order`."""
    starts, left = np.zeros(len(patients), np.bool_), np.arange(len(patients))
    while len(left):
        is_first = _is_first(patients[left])
        starts[left[is_first]] = True
        start_of_each = visits[left[is_first]][np.cumsum(is_first) - 1]
        left = left[visits[left] - start_of_each >= np.timedelta64(EPISODE)]
    return starts


def _is_first(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each begins a run of equal values."""
    is_first = np.ones(len(values), np.bool_)
    is_first[1:] = values[1:] != values[:-1]
    return is_first


def _last_of_each(positions: Positions, visits: Positions) -> Positions:
    return positions[np.roll(_is_first(visits[positions]), -1)]
