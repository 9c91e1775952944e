"""One memory version's samples, as one version of the model reads them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.outcomes.counting import Facts, Positions, numbers_of
from nearcase.domain.outcomes.timing import MOMENT, as_moments
from nearcase.domain.spec import Spec
from nearcase.store.queries.labels.memory import StoredSample

# The last three are as in `FACTS`.
_MARKS = np.dtype(
    [
        ("id", "i8"),
        ("added_in", "i8"),
        ("is_scored", "?"),
        ("score", "u8"),
        ("patient", "u8"),
        ("visit", MOMENT),
    ]
)


@dataclass(frozen=True, eq=False)
class Remembered:
    """`stored`, `cohort` and `marks` have the same samples, oldest first."""

    model_version: str
    memory_version: int
    samples_revision: int
    stored: Sequence[StoredSample]
    cohort: Cohort
    marks: NDArray[Any]

    @classmethod
    def nothing(cls, bundle: Bundle, samples_revision: int) -> Self:
        return cls(bundle.version, 0, samples_revision, [], Cohort.of(bundle.spec, []), _marks([]))

    def __len__(self) -> int:
        return len(self.stored)

    @cached_property
    def by_id(self) -> Mapping[int, Sample]:
        return {one.id: one.sample for one in self.stored}

    def without(self, ids: Collection[int]) -> Self:
        if not ids:
            return self
        staying = np.flatnonzero(~np.isin(self.marks["id"], list(ids)))
        stored = [self.stored[position] for position in staying.tolist()]
        return replace(self, stored=stored, cohort=self.cohort.take(staying), marks=self.marks[staying])

    def followed_by(self, added: Sequence[StoredSample], spec: Spec, memory_version: int) -> Self:
        return replace(
            self,
            memory_version=memory_version,
            stored=[*self.stored, *added],
            cohort=self.cohort + Cohort.of(spec, [one.sample for one in added]),
            marks=np.concatenate([self.marks, _marks(added)]),
        )

    def made_from(self, facts: Facts) -> tuple[Positions, Positions]:
        """The positions of the samples that were made from these outcomes' scores, and of the outcomes."""
        return _matches(self.marks["score"], facts["score"])

    def of_visits(self, facts: Facts) -> tuple[Positions, Positions]:
        """The same, for the samples that name these outcomes' patients and times."""
        return _matches(_visit_numbers(self.marks), _visit_numbers(facts))


def _marks(stored: Sequence[StoredSample]) -> NDArray[Any]:
    marks = np.empty(len(stored), _MARKS)
    marks["id"], marks["added_in"] = [one.id for one in stored], [one.added_in for one in stored]
    marks["is_scored"] = [one.sample.score_id is not None for one in stored]
    marks["score"] = numbers_of(one.sample.score_id or "" for one in stored)
    marks["patient"] = numbers_of(one.sample.case.patient_id or "" for one in stored)
    marks["visit"] = as_moments(one.sample.case.observed_at for one in stored)
    return marks


def _visit_numbers(records: NDArray[Any]) -> NDArray[np.uint64]:
    """As unlikely to be shared by chance as the patients' own numbers, whose bits are random."""
    return np.asarray(records["patient"] ^ records["visit"].astype(np.uint64))


def _matches(held: NDArray[np.uint64], sought: NDArray[np.uint64]) -> tuple[Positions, Positions]:
    """For each sought number that is held, the last position that holds it, and its own."""
    if not len(held):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    order = np.argsort(held, kind="stable")
    found = order[np.searchsorted(held[order], sought, side="right") - 1]
    is_held = held[found] == sought
    return found[is_held], np.flatnonzero(is_held)
