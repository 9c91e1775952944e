"""Recorded outcomes as the samples that a memory takes."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.new_samples import visit_of
from nearcase.domain.errors import InvalidInput, Problem
from nearcase.domain.outcomes.counting import RecordedOutcome, one_for_each_visit
from nearcase.services.models.library import Library
from nearcase.services.runtime.model_cache import ActiveModel
from nearcase.services.sites.standing import Standings
from nearcase.services.sites.waiting_samples import SENT_EARLIER
from nearcase.tabular.cases import TableSamples


def samples_of(
    active: ActiveModel,
    library: Library,
    standings: Standings,
    recorded: Iterable[RecordedOutcome],
    rows: Mapping[str, int],
) -> TableSamples:
    """A sample for each visit that counts. `rows` has the row of each score that this request names."""
    visits = [(rows.get(one.score.id, SENT_EARLIER), one) for one in one_for_each_visit(recorded)]
    uploaded = _uploaded_visits(active, library) if any(row == SENT_EARLIER for row, _ in visits) else set()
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
        # An outcome that was not sent now must not undo a correction that was uploaded since.
        if row != SENT_EARLIER or visit_of(sample) not in uploaded:
            samples.append(sample)
            row_numbers.append(row)
    return TableSamples(samples, row_numbers, ())


def _uploaded_visits(active: ActiveModel, library: Library) -> set[Hashable]:
    remembered = library.memory_of(active.scope, active.stamp.memory_version, active.bundle)
    return {visit_of(one.sample) for one in remembered if one.sample.score_id is None}
