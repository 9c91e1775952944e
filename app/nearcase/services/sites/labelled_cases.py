"""A site's labelled cases, each once: its scored cases whose outcomes count, and its uploaded samples."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.new_samples import features_key, visit_of
from nearcase.domain.errors import InvalidInput
from nearcase.domain.outcomes.counting import RecordedOutcome
from nearcase.domain.outcomes.timing import Claim
from nearcase.services.models.library import Library
from nearcase.store.queries import memory, outcomes
from nearcase.store.queries.memory import StoredSample
from nearcase.store.tables import Scope

PAGE = 1000


@dataclass(frozen=True, slots=True)
class LabelledCase:
    # In the bundle's names and units. It has a `score_id` if it was scored, and none if it was uploaded.
    sample: Sample
    # Whether the memory holds this visit, so that the site's model has seen how it ended.
    remembered: bool


def labelled_cases(
    library: Library, scope: Scope, memory_version: int, bundle: Bundle
) -> Iterator[LabelledCase]:
    """The scored cases in order of arrival, then the uploaded ones. No transaction stays open meanwhile."""
    cases = LabelledCases(library, scope, memory_version, bundle)
    after: int | None = 0
    while after is not None:
        page, after = cases.scored(after)
        yield from page
    yield from cases.uploaded()


class LabelledCases:
    """Gives the scored cases a page at a time, and then the uploaded ones that none of those replaced.

    Of a visit that was both scored and uploaded, the later word counts. An outcome that waits is left out,
    and follow-up is cut, by the same ruling as in `quality`.
    """

    def __init__(self, library: Library, scope: Scope, memory_version: int, bundle: Bundle) -> None:
        self._library, self._scope, self._bundle = library, scope, bundle
        self._memory_version = memory_version
        timing = bundle.model.task.timing
        self._ruling = timing.ruling(list(self._claims()) if timing.horizon else (), datetime.now(UTC))
        with library.database.reading() as connection:
            self._versions = memory.versions(connection, scope)
        self._remembered_visits: set[Hashable] = set()
        self._unmatched: defaultdict[Hashable, list[StoredSample]] = defaultdict(list)
        for one in library.memory_of(scope, memory_version, bundle):
            if one.sample.score_id:
                self._remembered_visits.add(visit_of(one.sample))
            else:
                self._unmatched[_marks(one.sample)[0]].append(one)
        # By score, the uploaded sample of the same visit. A page may be asked for twice.
        self._twins: dict[str, StoredSample] = {}
        self._replaced: set[int] = set()

    def scored(self, after: int) -> tuple[list[LabelledCase], int | None]:
        """A page of scored cases, and the `after` of the next, if there is one. The first is at 0."""
        with self._library.database.reading() as connection:
            page = outcomes.page_of_visits(connection, self._scope, after, PAGE)
        cases = [case for one in page.values() if (case := self._labelled(one))]
        return cases, max(page) if len(page) == PAGE else None

    def uploaded(self) -> list[LabelledCase]:
        """They are read again, since a patient may have been erased while the pages were."""
        stored = self._library.memory_of(self._scope, self._memory_version, self._bundle)
        return [
            LabelledCase(one.sample, remembered=True)
            for one in stored
            if one.sample.score_id is None and one.id not in self._replaced
        ]

    def _claims(self) -> Iterator[Claim]:
        after = 0
        while True:
            with self._library.database.reading() as connection:
                page = outcomes.page_of_claims(connection, self._scope, after, PAGE)
            if not page:
                return
            after = max(page)
            for claim, version in page.values():
                with suppress(InvalidInput):
                    outcome = self._library.outcome_of(claim.outcome, version, self._bundle)
                    yield claim if outcome == claim.outcome else replace(claim, outcome=outcome)

    def _labelled(self, one: RecordedOutcome) -> LabelledCase | None:
        try:
            outcome = self._library.outcome_of(one.outcome, one.model_version, self._bundle)
            case = self._library.case_of(one.score, self._bundle, allow_sparse=True)
        except InvalidInput:
            return None  # It is of a version that took, or predicted, something else.
        standing = self._ruling(Claim(one.score.observed_at, outcome, one.outcome_at, one.sent_at))
        if standing.outcome is None:
            return None
        if case.patient_id != one.patient_id:
            case = replace(case, patient_id=one.patient_id)
        sample = Sample(case, standing.outcome, standing.days, one.score.id)
        twin = self._twin_of(one.score.id, sample)
        if twin is None:
            return LabelledCase(sample, visit_of(sample) in self._remembered_visits)
        if self._versions[twin.added_in].created_at > one.sent_at:
            return None
        self._replaced.add(twin.id)
        return LabelledCase(sample, remembered=True)

    def _twin_of(self, score_id: str, sample: Sample) -> StoredSample | None:
        if self._unmatched and score_id not in self._twins:
            twins = next(filter(None, map(self._unmatched.get, _marks(sample))), None)
            if twins:
                self._twins[score_id] = twins.pop()
        return self._twins.get(score_id)


def _marks(sample: Sample) -> list[Hashable]:
    """What an upload of the same visit could be known by, the surest first."""
    patient, time, features = sample.case.patient_id, sample.case.observed_at, features_key(sample)
    if patient and time:
        return [(patient, time), (patient, features), (time, features)]
    if patient:
        return [(patient, features)]
    return [*([(time, features)] if time else []), (None, features, sample.outcome)]
