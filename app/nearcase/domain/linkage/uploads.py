"""Which rows of an upload are new to a memory, and which take the place of remembered ones."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import NamedTuple, Self

from nearcase.domain.cases.case import Sample
from nearcase.domain.errors import MAX_LISTED_PROBLEMS, AlikeRows, InvalidInput, Problem
from nearcase.domain.linkage.records import features_key, outcome_key, visit_key
from nearcase.domain.linkage.resent_rows import Alike, find_resent
from nearcase.domain.matching import listed_rows

_ANSWERS = (
    "If they are the same patients, send the rows again with alike=same, and they replace the remembered "
    "ones. If they are other patients or other visits, send them with alike=different."
)


class AlikePair(NamedTuple):
    row: int
    sent: Sample
    sample_id: int


class AlikeQuestion(AlikeRows):
    """The question, with the first of the rows that it is about."""

    def __init__(self, message: str, problems: Sequence[Problem], pairs: Sequence[AlikePair]) -> None:
        super().__init__(message, problems)
        self.pairs = pairs[:MAX_LISTED_PROBLEMS]


@dataclass(frozen=True)
class Reconciliation:
    # One that replaces another keeps that one's identifier and date, where it has none of its own.
    new: Sequence[Sample]
    # For each new sample, the ids of the remembered ones that it takes the place of.
    earlier: Sequence[Sequence[int]]
    duplicates: int
    # The ids of remembered samples that were sent again unchanged.
    repeated: frozenset[int]
    # The ids of those whose successor is not among the new.
    dropped: frozenset[int] = frozenset()

    @property
    def replaced(self) -> frozenset[int]:
        return frozenset(chain.from_iterable(self.earlier))

    @property
    def origins(self) -> list[int | None]:
        return [keys[0] if keys else None for keys in self.earlier]

    def without(self, early: Sequence[Sample]) -> Self:
        """The same without the rows of these dates, which are not yet due. Those they replace still go."""
        dates = {sample.case.observed_at for sample in early}
        is_due = [sample.case.observed_at not in dates for sample in self.new]
        due = replace(
            self, new=list(compress(self.new, is_due)), earlier=list(compress(self.earlier, is_due))
        )
        return replace(due, dropped=self.replaced - due.replaced)


def reconcile(
    remembered: Mapping[int, Sample], sent: Sequence[Sample], rows: Sequence[int], answer: Alike | None = None
) -> Reconciliation:
    """The rows to add and to remove. A remembered row is skipped, or replaced if the sent one differs.

    Raises AlikeRows where it takes an answer to tell. Equal rows without an identifier are all kept within
    one upload, since two patients can be alike.
    """
    numbered = _deduplicate_visits(sent, rows)
    samples = {place: sample for place, (_, sample) in enumerate(numbered)}
    stored = _match_visits(remembered, samples)
    sure, uncertain = find_resent(remembered, list(samples.values()), stored, answer)
    if uncertain:
        raise _question([AlikePair(*numbered[place], key) for place, key in uncertain.items()], remembered)
    stored |= {place: [key] for place, key in sure.items()}

    new, earlier, repeated = [], [], set()
    for place, sample in samples.items():
        keys = stored.get(place, [])
        whole = _completed(sample, remembered[keys[0]]) if keys else sample
        if len(keys) == 1 and not _differences(whole, remembered[keys[0]]):
            repeated.update(keys)
        else:
            new.append(whole)
            earlier.append(keys)
    return Reconciliation(new, earlier, len(sent) - len(new), frozenset(repeated))


def _match_visits(remembered: Mapping[int, Sample], sent: Mapping[int, Sample]) -> dict[int, list[int]]:
    by_visit: dict[Hashable, list[int]] = {}
    patients = {one.case.patient_id for one in sent.values()}
    score_ids = {one.score_id for one in sent.values()} - {None}
    for key, sample in remembered.items():
        if sample.case.patient_id not in patients and sample.score_id not in score_ids:
            continue
        for visit in {visit_key(sample), sample.score_id} - {None}:
            by_visit.setdefault(visit, []).append(key)
    found = {place: by_visit.get(visit_key(one)) or by_visit.get(one.score_id) for place, one in sent.items()}
    return {place: keys for place, keys in found.items() if keys}


def _completed(sample: Sample, earlier: Sample) -> Sample:
    patient_id = sample.case.patient_id or earlier.case.patient_id
    observed_at = sample.case.observed_at or earlier.case.observed_at
    case = replace(sample.case, patient_id=patient_id, observed_at=observed_at)
    return replace(sample, case=case, sent_as=sample.sent_as if sample.case.patient_id else earlier.sent_as)


def _differences(first: Sample, second: Sample) -> list[str]:
    parts = {
        "patient_id": first.case.patient_id != second.case.patient_id,
        "observed_at": first.case.observed_at != second.case.observed_at,
        "features": not _have_equal_features(first, second),
        "outcome": outcome_key(first) != outcome_key(second),
    }
    return [name for name, differs in parts.items() if differs]


def _have_equal_features(first: Sample, second: Sample) -> bool:
    return first.case.features == second.case.features or features_key(first) == features_key(second)


def _question(uncertain: Sequence[AlikePair], remembered: Mapping[int, Sample]) -> AlikeQuestion:
    problems = []
    for row, sample, key in uncertain:
        parts = " and ".join(_differences(_completed(sample, remembered[key]), remembered[key]))
        but = f" in all but its {parts}" if parts else ""
        problems.append(Problem(f"matches sample {key} of the memory{but}.", row=row or None))
    numbers = [row for row, *_ in uncertain if row]
    which = f": {listed_rows(numbers, 10)}" if numbers else ""
    message = f"Some rows may be patients whom the memory holds already{which}. {_ANSWERS}"
    return AlikeQuestion(message, problems, uncertain)


def _deduplicate_visits(sent: Sequence[Sample], rows: Sequence[int]) -> list[tuple[int, Sample]]:
    kept: dict[Hashable, tuple[int, Sample]] = {}
    problems = []
    for place, (row, sample) in enumerate(zip(rows, sent, strict=True)):
        visit = visit_key(sample) or place
        kept_row, other = kept.setdefault(visit, (row, sample))
        if other is sample or not _differences(other, sample) or _continues(other, sample):
            continue
        if _continues(sample, other):
            kept[visit] = row, sample
        else:
            shared = "observed_at" if sample.case.observed_at else "features"
            complaint = f"has the patient_id and {shared} of row {kept_row}, but other values."
            problems.append(Problem(f"{complaint} Keep the one that is right.", row=row))
    if problems:
        raise InvalidInput.of(*problems)
    return list(kept.values())


def _continues(longer: Sample, shorter: Sample) -> bool:
    """Whether one follows the same case on from where the other was censored."""
    if longer.days is None or shorter.days is None or shorter.outcome != 0:
        return False
    return longer.days > shorter.days and _have_equal_features(longer, shorter)
