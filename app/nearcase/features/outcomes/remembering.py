"""Recorded outcomes as the samples that a memory takes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nearcase.domain.cases.case import Sample
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.linkage.records import outcome_key
from nearcase.domain.outcomes.timing import as_moments
from nearcase.features.memory import queries as memory_queries
from nearcase.features.memory.active_model import ActiveModel, memory_of
from nearcase.features.memory.queries import VersionKind
from nearcase.features.memory.revisions import Revision
from nearcase.features.memory.waiting_samples import SENT_EARLIER
from nearcase.features.models.bundles import BundleCache
from nearcase.features.outcomes import queries
from nearcase.features.outcomes.counting import Positions, RecordedOutcome, numbers_of, visit_numbers
from nearcase.features.outcomes.eligibility import EligibleOutcomes
from nearcase.features.outcomes.remembered_visits import RememberedVisits
from nearcase.kernels.arrays import Bools
from nearcase.runtime.context import Context
from nearcase.tabular.cases import TableSamples


def samples_of(
    context: Context, active: ActiveModel, eligible: EligibleOutcomes, sent: Mapping[int, RecordedOutcome]
) -> TableSamples:
    """A sample for each visit that counts and is `sent`, by row. With a horizon, also for each that is due.

    Events and their absence then arrive at different times, so remembering only what comes in one request
    would choose by the outcome.
    """
    visits = eligible.counted_visits
    by_seq = {one.seq: (row, one) for row, one in sent.items()}
    is_sent = np.isin(eligible.records["seq"][visits], list(by_seq))
    earlier = (
        _to_catch_up(context, active, eligible, visits[~is_sent]) if active.timing.horizon else visits[:0]
    )
    bundles = context.runtime[BundleCache]
    found = context.runtime.database.read(queries.by_seq, eligible.records["seq"][earlier].tolist())
    by_seq |= {one.seq: (SENT_EARLIER, one) for one in found}
    chosen = np.concatenate([visits[is_sent], earlier])
    positions = dict(zip(eligible.records["seq"][chosen].tolist(), chosen.tolist(), strict=True))

    samples, row_numbers = [], []
    for row, one in sorted(by_seq.values(), key=lambda each: (each[1].score.scored_at, each[0], each[1].seq)):
        if one.seq not in positions:
            continue
        try:
            case = bundles.convert_case(
                one.score.case, one.score.model.version, active.bundle, allow_sparse=True
            )
        except InvalidInput as error:
            if row == SENT_EARLIER:
                continue
            raise InvalidInput.of(
                Problem(f"today's model cannot take this case: {error.message}", row=row)
            ) from None
        outcome = bundles.convert_outcome(one.outcome, one.model_version, active.bundle)
        sample = Sample(replace(case, patient_id=one.patient_id), outcome, score_id=one.score.id)
        samples.append(eligible.effective.applied_to(sample, positions[one.seq], active.spec))
        row_numbers.append(row)
    return TableSamples(samples, row_numbers, ())


def corrections_of(
    remembered: RememberedVisits, active: ActiveModel, eligible: EligibleOutcomes, among: Bools
) -> Revision:
    """What brings the samples made from the scores `among` into line with their visits' outcomes."""
    held, made_from = remembered.made_from(eligible.records)
    is_chosen = (among & ~np.isnan(eligible.records["outcome"]))[made_from]
    held, visits = held[is_chosen], visit_numbers(eligible.records)
    counted = eligible.counted_visits
    of_each_visit = np.full(len(visits), -1)
    of_each_visit[visits[counted]] = counted
    latest = of_each_visit[visits[made_from[is_chosen]]]

    leaving, new = set(), {}
    is_suspect = (latest < 0) | ~_agree(remembered, held, eligible, latest)
    for position, outcome in sorted(zip(held[is_suspect].tolist(), latest[is_suspect].tolist(), strict=True)):
        stored = remembered.memory.stored[position]
        if outcome < 0:
            leaving.add(stored.id)
            continue
        sample = eligible.effective.applied_to(stored.sample, outcome, active.spec)
        if outcome_key(sample) != outcome_key(stored.sample):
            new[stored.id] = sample
    return Revision(VersionKind.CORRECTED_OUTCOMES, leaving | new.keys(), list(new.values()), list(new))


def _to_catch_up(
    context: Context, active: ActiveModel, eligible: EligibleOutcomes, visits: Positions
) -> Positions:
    """Those of the visits that the memory lacks, or holds with another outcome.

    An outcome that was not sent now must not undo what a steward has corrected or removed since.
    """
    remembered, records = RememberedVisits(memory_of(context, active)), eligible.records
    is_settled = np.zeros(len(records), np.bool_)
    held, outcomes_held = remembered.made_from(records)
    is_settled[outcomes_held] = _agree(remembered, held, eligible, outcomes_held)
    held, outcomes_held = remembered.of_visits(records)
    is_settled[outcomes_held[~remembered.is_scored[held]]] = True
    visits = visits[~is_settled[visits]]
    if not len(visits):
        return visits
    superseded = context.runtime.database.read(
        memory_queries.superseded, active.scope, active.stamp.memory_version
    )
    when = dict(zip(numbers_of(superseded).tolist(), superseded.values(), strict=True))
    return visits[
        ~(as_moments(map(when.get, records["score"][visits].tolist())) > records["sent_at"][visits])
    ]


def _agree(
    remembered: RememberedVisits, held: Positions, eligible: EligibleOutcomes, positions: Positions
) -> Bools:
    """Whether each of these samples says what the outcome beside it counts as."""
    cohort, effective = remembered.memory.cohort, eligible.effective
    agree: Bools = cohort.outcomes[held] == effective.outcomes[positions]
    return agree if cohort.days is None else agree & (cohort.days[held] == effective.days[positions])
