"""Recorded outcomes as the samples that a memory takes."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace

from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.sample_keys import outcome_key, visit_of
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.outcomes.counting import RecordedOutcome, one_for_each_visit
from nearcase.domain.outcomes.timing import Standing
from nearcase.services.models.library import Library
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.sites.revisions import Revision
from nearcase.services.sites.standing import Standings
from nearcase.services.sites.waiting_samples import SENT_EARLIER
from nearcase.store.engine.database import Connection
from nearcase.store.queries import memory
from nearcase.tabular.cases import TableSamples


def samples_of(
    connection: Connection,
    active: ActiveModel,
    library: Library,
    standings: Standings,
    recorded: Iterable[RecordedOutcome],
    rows: Mapping[str, int],
) -> TableSamples:
    """A sample for each visit that counts. `rows` has the row of each score that this request names."""
    visits = [(rows.get(one.score.id, SENT_EARLIER), one) for one in one_for_each_visit(recorded)]
    uploaded, overruled = set(), {}
    if any(row == SENT_EARLIER for row, _ in visits):
        uploaded = _uploaded_visits(active, library)
        overruled = memory.overruled(connection, active.scope, active.stamp.memory_version)
    samples, row_numbers = [], []
    for row, one in sorted(visits, key=lambda visit: (visit[1].score.scored_at, visit[0])):
        standing = standings.ruling(one.claim)
        if standing.outcome is None:
            continue
        try:
            case = replace(
                library.case_of(one.score, active.bundle, allow_sparse=True), patient_id=one.patient_id
            )
        except InvalidInput as error:
            if row == SENT_EARLIER:
                continue
            raise InvalidInput.of(
                Problem(f"today's model cannot take this case: {error.message}", row=row)
            ) from None
        sample = Sample(case, standing.outcome, standing.days, one.score.id)
        # An outcome that was not sent now must not undo what a steward has corrected or removed since.
        is_overruled = visit_of(sample) in uploaded or overruled.get(one.score.id, one.sent_at) > one.sent_at
        if row != SENT_EARLIER or not is_overruled:
            samples.append(sample)
            row_numbers.append(row)
    return TableSamples(samples, row_numbers, ())


def corrections_of(
    remembered: Mapping[int, Sample], standings: Standings, recorded: Iterable[RecordedOutcome]
) -> Revision:
    """What brings the samples that were made from these visits' scores into line with their outcomes."""
    by_score = {sample.score_id: key for key, sample in remembered.items() if sample.score_id}
    held: dict[Hashable, int] = {}

    def noted() -> Iterator[RecordedOutcome]:
        for one in recorded:
            if one.score.id in by_score:
                held[visit_scored(one)] = by_score[one.score.id]
            yield one

    latest = {visit_scored(one): one for one in one_for_each_visit(noted()) if visit_scored(one) in held}
    leaving, new = set(), {}
    for visit, key in held.items():
        one = latest.get(visit)
        standing = standings.ruling(one.claim) if one else Standing()
        if one is None or standing.outcome is None:
            leaving.add(key)
            continue
        sample = replace(remembered[key], outcome=standing.outcome, days=standing.days)
        if outcome_key(sample) != outcome_key(remembered[key]):
            new[key] = sample
    return Revision(
        memory.VersionKind.CORRECTED_OUTCOMES, leaving | new.keys(), list(new.values()), list(new)
    )


def visit_scored(one: RecordedOutcome) -> Hashable:
    return (one.patient_id, one.score.observed_at) if one.patient_id else one.score.id


def _uploaded_visits(active: ActiveModel, library: Library) -> set[Hashable]:
    remembered = library.memory_of(active.scope, active.stamp.memory_version, active.bundle)
    return {visit_of(one.sample) for one in remembered if one.sample.score_id is None}
