"""Recorded outcomes as the samples that a memory takes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nearcase.domain.cases.case import Sample
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.linkage.records import outcome_key
from nearcase.domain.outcomes.counting import Positions, RecordedOutcome, numbers_of, visit_numbers
from nearcase.domain.outcomes.timing import as_moments
from nearcase.kernels.arrays import Bools
from nearcase.services.models.library import Library
from nearcase.services.models.remembered import Remembered
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.sites.judging.standing import Ruled
from nearcase.services.sites.remembering.revisions import Revision, remembered_by
from nearcase.services.sites.remembering.waiting_samples import SENT_EARLIER
from nearcase.store.queries.labels import memory, outcomes
from nearcase.tabular.cases import TableSamples


def samples_of(
    library: Library, active: ActiveModel, ruled: Ruled, sent: Mapping[int, RecordedOutcome]
) -> TableSamples:
    """A sample for each visit that counts and is `sent`, by row. With a horizon, also for each that is due.

    Events and their absence then arrive at different times, so remembering only what comes in one request
    would choose by the outcome.
    """
    visits = ruled.visits[ruled.standings.counts[ruled.visits]]
    by_seq = {one.seq: (row, one) for row, one in sent.items()}
    is_sent = np.isin(ruled.facts["seq"][visits], list(by_seq))
    earlier = _to_catch_up(library, active, ruled, visits[~is_sent]) if active.timing.horizon else visits[:0]
    with library.database.reading() as connection:
        found = outcomes.by_seq(connection, ruled.facts["seq"][earlier].tolist())
    by_seq |= {one.seq: (SENT_EARLIER, one) for one in found}
    chosen = np.concatenate([visits[is_sent], earlier])
    positions = dict(zip(ruled.facts["seq"][chosen].tolist(), chosen.tolist(), strict=True))

    samples, row_numbers = [], []
    for row, one in sorted(by_seq.values(), key=lambda each: (each[1].score.scored_at, each[0], each[1].seq)):
        if one.seq not in positions:
            continue
        try:
            case = library.case_of(one.score, active.bundle, allow_sparse=True)
        except InvalidInput as error:
            if row == SENT_EARLIER:
                continue
            raise InvalidInput.of(
                Problem(f"today's model cannot take this case: {error.message}", row=row)
            ) from None
        outcome = library.outcome_of(one.outcome, one.model_version, active.bundle)
        sample = Sample(replace(case, patient_id=one.patient_id), outcome, score_id=one.score.id)
        samples.append(ruled.standings.applied_to(sample, positions[one.seq], active.spec))
        row_numbers.append(row)
    return TableSamples(samples, row_numbers, ())


def corrections_of(remembered: Remembered, active: ActiveModel, ruled: Ruled, among: Bools) -> Revision:
    """What brings the samples made from the scores `among` into line with their visits' outcomes."""
    held, made_from = remembered.made_from(ruled.facts)
    is_chosen = (among & ~np.isnan(ruled.facts["outcome"]))[made_from]
    held, visits = held[is_chosen], visit_numbers(ruled.facts)
    counted = ruled.visits[ruled.standings.counts[ruled.visits]]
    of_each_visit = np.full(len(visits), -1)
    of_each_visit[visits[counted]] = counted
    latest = of_each_visit[visits[made_from[is_chosen]]]

    leaving, new = set(), {}
    is_suspect = (latest < 0) | ~_agree(remembered, held, ruled, latest)
    for position, outcome in sorted(zip(held[is_suspect].tolist(), latest[is_suspect].tolist(), strict=True)):
        stored = remembered.stored[position]
        if outcome < 0:
            leaving.add(stored.id)
            continue
        sample = ruled.standings.applied_to(stored.sample, outcome, active.spec)
        if outcome_key(sample) != outcome_key(stored.sample):
            new[stored.id] = sample
    return Revision(
        memory.VersionKind.CORRECTED_OUTCOMES, leaving | new.keys(), list(new.values()), list(new)
    )


def _to_catch_up(library: Library, active: ActiveModel, ruled: Ruled, visits: Positions) -> Positions:
    """Those of the visits that the memory lacks, or holds with another outcome.

    An outcome that was not sent now must not undo what a steward has corrected or removed since.
    """
    remembered, facts = remembered_by(library, active), ruled.facts
    is_settled = np.zeros(len(facts), np.bool_)
    held, outcomes_held = remembered.made_from(facts)
    is_settled[outcomes_held] = _agree(remembered, held, ruled, outcomes_held)
    held, outcomes_held = remembered.of_visits(facts)
    is_settled[outcomes_held[~remembered.marks["is_scored"][held]]] = True
    visits = visits[~is_settled[visits]]
    if not len(visits):
        return visits
    with library.database.reading() as connection:
        overruled = memory.overruled(connection, active.scope, active.stamp.memory_version)
    when = dict(zip(numbers_of(overruled).tolist(), overruled.values(), strict=True))
    return visits[~(as_moments(map(when.get, facts["score"][visits].tolist())) > facts["sent_at"][visits])]


def _agree(remembered: Remembered, held: Positions, ruled: Ruled, positions: Positions) -> Bools:
    """Whether each of these samples says what the outcome beside it counts as."""
    cohort, standings = remembered.cohort, ruled.standings
    agree: Bools = cohort.outcomes[held] == standings.outcomes[positions]
    return agree if cohort.days is None else agree & (cohort.days[held] == standings.days[positions])
