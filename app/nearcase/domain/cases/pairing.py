"""Ways of pairing sent rows with remembered ones, one to one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import chain, product, starmap

from nearcase.domain.cases.case import Sample
from nearcase.domain.cases.chance_matches import MOST_EXPECTED, Rarity, overlap_is_beyond_chance

# How many pairs a file may be expected to have by chance, for one of them to be worth a question.
MOST_NEAR_BY_CHANCE = 0.01
# Values that more rows share single out none of them.
_MOST_TRIED = 10


class _Field(Enum):
    """How a field of a sent row stands to that of a remembered one."""

    EQUAL = auto()
    NOT_SENT = auto()
    NOT_REMEMBERED = auto()
    ANY = auto()


_FITTING = _Field.EQUAL, _Field.NOT_SENT, _Field.NOT_REMEMBERED


@dataclass(frozen=True)
class _Rule:
    outcome: _Field
    identifier: _Field
    date: _Field

    def mark(self, sample: Sample, other_lacks: _Field) -> Hashable:
        """What is equal for two rows that meet the rule. A field that the other side lacks is left out."""
        ignored = other_lacks, _Field.ANY
        return (
            None if self.outcome in ignored else sample.outcome_key,
            None if self.identifier in ignored else sample.case.patient_id,
            None if self.date in ignored else sample.case.observed_at,
        )


class Unpaired:
    """The rows of both sides that have no twin yet. Each way of pairing takes its pairs out."""

    def __init__(
        self, remembered: Mapping[int, Sample], sent: Mapping[int, Sample], known: Mapping[int, Sequence[int]]
    ) -> None:
        self._all_remembered, self._all_sent = remembered, sent
        self._patients = {one.case.patient_id for one in remembered.values()} - {None}
        taken = set(chain.from_iterable(known.values()))
        self.is_an_upload = any(one.score_id is None for one in sent.values())
        # Two scores are two visits, and the mend for a score too many is to retract it.
        self._old = {
            key: one
            for key, one in remembered.items()
            if key not in taken and (self.is_an_upload or not one.score_id)
        }
        self._new = {place: one for place, one in sent.items() if place not in known} if self._old else {}
        self._old_features = {key: one.features_key for key, one in self._old.items()} if self._new else {}
        self._new_features = {place: one.features_key for place, one in self._new.items()}

    @cached_property
    def _rarity(self) -> Rarity:
        everyone = (*self._all_remembered.values(), *self._all_sent.values())
        return Rarity({tuple(one.case.features.items()): one.case.features for one in everyone}.values())

    def is_rare(self, sample: Sample) -> bool:
        return self._rarity.singles_out(sample.case.features)

    def is_worth_a_question(self, sample: Sample) -> bool:
        """Whether it is rare or, in a short file, unlikely enough for few files to be asked about in vain."""
        most_expected = max(MOST_EXPECTED, MOST_NEAR_BY_CHANCE / len(self._all_sent))
        return self._rarity.singles_out(sample.case.features, most_expected)

    def pair(self, among: Callable[[Sample], bool] | None = None) -> dict[int, int]:
        """Pairs with equal features, whose identifiers and dates are equal or absent, the closest first."""
        places, keys = self._with_shared_features(among)
        return self._pair_by(places, keys, _FITTING, _FITTING)

    def pair_by_patient(self) -> dict[int, int]:
        """Those of the same pairs in which both rows name the patient."""
        places, keys = self._with_shared_features(lambda one: bool(one.case.patient_id))
        return self._pair_by(places, keys, (_Field.EQUAL,), _FITTING)

    def pair_despite_names(self, among: Callable[[Sample], bool]) -> dict[int, int]:
        """Pairs with equal features, whatever their identifiers and dates."""
        places, keys = self._with_shared_features(among)
        either = _Field.EQUAL, _Field.ANY
        return self._pair_by(places, keys, either, either)

    def pair_despite_a_value(self) -> dict[int, int]:
        """Pairs that differ in a feature: one patient's undated rows, or rows that share all else."""
        index: defaultdict[Hashable, list[int]] = defaultdict(list)
        for place, one in self._new.items():
            for mark in _all_but_one(one):
                index[mark].append(place)
        pairs = {}
        for key, old in list(self._old.items()) if index else ():
            near = (place for mark in _all_but_one(old) for place in index.get(mark, [])[:_MOST_TRIED])
            for place in near:
                if place in self._new and self._could_correct(self._new[place], old):
                    pairs[place] = key
                    del self._new[place], self._old[key]
                    break
        return pairs

    def is_new_to_the_memory(self, sample: Sample) -> bool:
        """Whether the row names no patient, or one of whom the memory has no row."""
        return sample.case.patient_id not in self._patients

    def overlap_is_beyond_chance(self) -> bool:
        # Patients who come again have their earlier values, and that is no mistake.
        sent = (
            self._new_features[place] for place, one in self._new.items() if self.is_new_to_the_memory(one)
        )
        return bool(self._new) and overlap_is_beyond_chance(
            Counter(sent), Counter(map(self._old_features.__getitem__, self._old))
        )

    def mostly_differ(self, places: Collection[int]) -> bool:
        """Whether these sent rows have mostly different features, as rows of a few flags have not."""
        return 2 * len(set(map(self._new_features.__getitem__, places))) > len(places)

    def is_a_copy(self) -> bool:
        """Whether the rows left repeat, outcomes and all, a stretch of those remembered or all of them."""
        shared = {self._new_features[place] for place in self._new}
        if not shared or not shared.issubset(self._old_features.values()):
            return False
        sent = [(self._new_features[place], one.outcome_key) for place, one in self._new.items()]
        held = [(self._old_features[key], one.outcome_key) for key, one in self._old.items()]
        codes = {content: f"<{code}>" for code, content in enumerate({*sent, *held})}
        is_a_stretch = "".join(map(codes.__getitem__, sent)) in "".join(map(codes.__getitem__, held))
        return is_a_stretch or Counter(sent) == Counter(held)

    def _with_shared_features(self, among: Callable[[Sample], bool] | None) -> tuple[list[int], list[int]]:
        if not self._new:
            return [], []
        held = set(map(self._old_features.__getitem__, self._old))
        places = [
            place
            for place, one in self._new.items()
            if self._new_features[place] in held and (among is None or among(one))
        ]
        shared = set(map(self._new_features.__getitem__, places))
        return places, [key for key in self._old if self._old_features[key] in shared]

    def _pair_by(
        self, places: list[int], keys: list[int], identifiers: Iterable[_Field], dates: Iterable[_Field]
    ) -> dict[int, int]:
        pairs = {}
        for rule in starmap(_Rule, product((_Field.EQUAL, _Field.ANY), identifiers, dates)):
            places = [place for place in places if place in self._new]
            waiting: defaultdict[Hashable, list[int]] = defaultdict(list)
            for key in reversed(keys if places else []):
                if key in self._old:
                    waiting[self._old_features[key], rule.mark(self._old[key], _Field.NOT_SENT)].append(key)
            for place in places:
                mark = rule.mark(self._new[place], _Field.NOT_REMEMBERED)
                if found := waiting.get((self._new_features[place], mark)):
                    pairs[place] = found.pop()
                    del self._new[place], self._old[pairs[place]]
        return pairs

    def _could_correct(self, new: Sample, old: Sample) -> bool:
        first, second = new.case, old.case
        if _differ(first.patient_id, second.patient_id) or _differ(first.observed_at, second.observed_at):
            return False
        shared = dict(first.features.items() & second.features.items())
        expected = len(self._new) * len(self._old) * self._rarity.chance_of(shared)
        return bool(first.patient_id and second.patient_id) or expected < MOST_NEAR_BY_CHANCE


def _differ(first: object, second: object) -> bool:
    return first is not None and second is not None and first != second


def _all_but_one(sample: Sample) -> Iterator[Hashable]:
    """The row's patient, and a hash of its features: of all, and without each in turn."""
    if sample.case.patient_id:
        yield sample.case.patient_id
    hashes = [hash(f"{name}\0{value}") for name, value in sample.case.features.items()]
    total = sum(hashes)
    yield from (total - each for each in (0, *hashes))
