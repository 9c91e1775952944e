"""A site's labelled cases, each once: its scored cases whose outcomes count, and its uploaded samples."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

import numpy as np

from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.case import Sample
from nearcase.domain.errors import InvalidInput
from nearcase.domain.linkage.records import visit_key
from nearcase.domain.linkage.scores import UploadLinks
from nearcase.domain.outcomes.counting import RecordedOutcome, facts_of
from nearcase.domain.outcomes.timing import Ruling, claims_among
from nearcase.services.models.library import Library
from nearcase.services.sites.judging.ledger import ledger_of, pages_of
from nearcase.services.sites.judging.standing import Ruled
from nearcase.store.queries.configuration import models
from nearcase.store.queries.labels import memory, outcomes
from nearcase.store.queries.labels.memory import StoredSample
from nearcase.store.tables import Scope

PAGE = 1000
_Scored = tuple[RecordedOutcome, Sample]


@dataclass(frozen=True, slots=True)
class LabelledCase:
    # In the bundle's names and units. It has a `score_id` if it was scored, and none if it was uploaded.
    sample: Sample
    # Whether the memory holds this visit, so that the site's model has seen how it ended.
    remembered: bool
    # For an uploaded one, what tells it apart under any version, as `score_id` does for a scored one.
    sample_id: int | None = None


class Place(NamedTuple):
    """Where a page starts: after the score that arrived as `after_score`, or among the uploaded samples."""

    after_score: int | None
    uploaded: int = 0


START = Place(0)


def labelled_cases(
    library: Library, scope: Scope, memory_version: int, bundle: Bundle
) -> Iterator[LabelledCase]:
    """The scored cases in order of arrival, then the uploaded ones. No transaction stays open meanwhile."""
    cases = LabelledCases(library, scope, memory_version, bundle)
    place: Place | None = START
    while place:
        page, place = cases.page(place)
        yield from page


class LabelledCases:
    """Gives the scored cases a page at a time, and then the uploaded ones that none of those replaced.

    Of a visit that was both scored and uploaded, the later word counts. An outcome that waits is left out,
    and follow-up is cut, by the same ruling as in `quality`.
    """

    def __init__(
        self,
        library: Library,
        scope: Scope,
        memory_version: int,
        bundle: Bundle,
        *,
        scored: bool = True,
        uploaded: bool = True,
    ) -> None:
        self._library, self._scope, self._bundle = library, scope, bundle
        self._memory_version, self._with_scored = memory_version, scored
        self._timing = bundle.model.task.timing
        # It reads every outcome, so it waits until it is needed.
        self._ruling = cache(self._rule)
        with library.database.reading() as connection:
            self._versions = memory.versions(connection, scope)
        stored = library.memory_of(scope, memory_version, bundle).stored
        self._remembered_visits = {visit_key(one.sample) for one in stored if one.sample.score_id}
        self._uploaded = [one for one in stored if uploaded and not one.sample.score_id]
        self._added_in = {one.id: one.added_in for one in self._uploaded}
        # It reads every scored case, so it waits too.
        self._links = cache(lambda: self._link(self._all_scored()))
        self._replaced: set[int] = set()

    @property
    def prevalence(self) -> float | None:
        """The true event rate, where the uploaded cases are a case-control sample."""
        return self._versions[self._memory_version].prevalence if self._uploaded else None

    def most(self) -> int:
        """How many there can be, counted without reading them."""
        with self._library.database.reading() as connection:
            visits = outcomes.count_of_visits(connection, self._scope) if self._with_scored else 0
        return visits + len(self._uploaded)

    def unreadable(self) -> int:
        """How many scored cases are left out because the bundle cannot take their values or their outcome."""
        with self._library.database.reading() as connection:
            versions = sum(one.model == self._scope.model for one in models.versions(connection))
        if versions == 1 or not self._with_scored:
            return 0
        ruling = self._ruling()
        return sum(
            int((np.isnan(facts["outcome"]) | (~facts["is_readable"] & ruling(facts).counts)).sum())
            for facts in pages_of(self._library, self._scope, self._bundle)
        )

    def page(self, place: Place) -> tuple[list[LabelledCase], Place | None]:
        """The cases from this place on, and the place of the next page, if there is one."""
        if place.after_score is None or not self._with_scored:
            end = place.uploaded + PAGE
            following = Place(None, end) if end < len(self._uploaded) else None
            return self._still_held(self._uploaded[place.uploaded : end]), following
        scored, after = self._scored_page(place.after_score)
        return self._labelled(scored, self._links()), Place(after)

    def latest(self, count: int) -> list[LabelledCase]:
        """Up to so many of the latest scored cases, and as many of the latest uploaded ones."""
        ruled = Ruled.of(ledger_of(self._library, self._scope, self._bundle).facts, self._timing)
        counting = ruled.visits[ruled.standings.counts[ruled.visits]]
        with self._library.database.reading() as connection:
            recorded = outcomes.by_seq(connection, np.sort(ruled.facts["seq"][counting])[-count:].tolist())
        scored = self._scored(recorded, ruled.ruling)
        links = self._link(sample for _, sample in scored)
        return self._labelled(scored, links) + self._still_held(self._uploaded[-count:])

    def _scored_page(self, after: int) -> tuple[list[_Scored], int | None]:
        with self._library.database.reading() as connection:
            page = outcomes.page_of_visits(connection, self._scope, after, PAGE)
        return self._scored(page.values(), self._ruling()), max(page) if len(page) == PAGE else None

    def _all_scored(self) -> Iterator[Sample]:
        after = START.after_score
        while after is not None:
            scored, after = self._scored_page(after)
            yield from (sample for _, sample in scored)

    def _link(self, scored: Iterable[Sample]) -> UploadLinks:
        return UploadLinks({one.id: one.sample for one in self._uploaded}, scored)

    def _rule(self) -> Ruling:
        pages = pages_of(self._library, self._scope, self._bundle) if self._timing.horizon else ()
        readable = (claims_among(facts, np.flatnonzero(~np.isnan(facts["outcome"]))) for facts in pages)
        return self._timing.ruling(np.concatenate([self._timing.claims([]), *readable]), datetime.now(UTC))

    def _still_held(self, uploaded: Sequence[StoredSample]) -> list[LabelledCase]:
        """A patient may have been erased, or merged, since the memory was read."""
        samples = {one.id: one.sample for one in uploaded if one.id not in self._replaced}
        with self._library.database.reading() as connection:
            patients = memory.filed_under(connection, self._scope, self._memory_version, samples)
        return [
            LabelledCase(replace(one, case=replace(one.case, patient_id=patients[key])), True, key)
            for key, one in samples.items()
            if key in patients
        ]

    def _scored(self, page: Iterable[RecordedOutcome], ruling: Ruling) -> list[_Scored]:
        """Those outcomes that count, each with its sample."""
        recorded, samples, spec = [], [], self._bundle.spec
        for one in page:
            # It may be of a version that took, or predicted, something else.
            with suppress(InvalidInput):
                outcome = self._library.outcome_of(one.outcome, one.model_version, self._bundle)
                case = self._library.case_of(one.score, self._bundle, allow_sparse=True)
                if case.patient_id != one.patient_id:
                    case = replace(case, patient_id=one.patient_id)
                recorded.append(one)
                samples.append(Sample(case, outcome, score_id=one.score.id))
        values = [sample.outcome for sample in samples]
        standings = ruling(facts_of(recorded, values, spec.outcome.classes, self._timing))
        counted = np.flatnonzero(standings.counts).tolist()
        return [(recorded[at], standings.applied_to(samples[at], at, spec)) for at in counted]

    def _labelled(self, scored: Iterable[_Scored], links: UploadLinks) -> list[LabelledCase]:
        """The scored cases, but for those that were uploaded after their outcome was sent."""
        cases = []
        for one, sample in scored:
            if (uploaded := links.sample_id(sample)) is None:
                cases.append(LabelledCase(sample, visit_key(sample) in self._remembered_visits))
            elif self._versions[self._added_in[uploaded]].created_at <= one.sent_at:
                self._replaced.add(uploaded)
                cases.append(LabelledCase(sample, remembered=True))
        return cases
