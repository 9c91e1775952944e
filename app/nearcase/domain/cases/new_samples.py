"""Which rows of an upload are new to a memory."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from nearcase.domain.cases.case import Sample, Value
from nearcase.domain.errors import InvalidInput, Problem

# Enough to see through the last digits of a unit conversion, or of a spreadsheet's save.
_SIGNIFICANT_DIGITS = 9


@dataclass(frozen=True)
class Difference:
    new: Sequence[Sample]
    # The ids of remembered samples that a new one takes the place of.
    replaced: frozenset[int]
    duplicates: int


def difference(remembered: Mapping[int, Sample], sent: Sequence[Sample], rows: Sequence[int]) -> Difference:
    """A row whose visit can be told replaces its earlier self. Any other is skipped if remembered.

    Equal rows without a name are all kept within one upload, since two patients can be alike.
    """
    earlier: dict[Hashable, list[int]] = {}
    known: set[Hashable] = set()
    # Equal contents, where no score tells one patient from another.
    known_without_score: set[Hashable] = set()
    for sample_id, sample in remembered.items():
        earlier.setdefault(visit_of(sample), []).append(sample_id)
        content = _content(sample)
        keys = {(None, content), (sample.case.patient_id, content)}
        known |= keys
        if sample.score_id is None:
            known_without_score |= keys

    new: list[Sample] = []
    replaced: set[int] = set()
    for sample in _once_for_each_visit(sent, rows):
        visit, content = visit_of(sample), _content(sample)
        if visit is not None and visit in earlier:
            if [_content(remembered[sample_id]) for sample_id in earlier[visit]] != [content]:
                new.append(sample)
                replaced.update(earlier[visit])
        elif _is_named_and_dated(sample) or (sample.case.patient_id, content) not in (
            known_without_score if sample.score_id else known
        ):
            new.append(sample)
    return Difference(new, frozenset(replaced), len(sent) - len(new))


def visit_of(sample: Sample) -> Hashable | None:
    """What a sample shares with its corrections and its longer follow-up, if anything is sure to tell."""
    case = sample.case
    if _is_named_and_dated(sample):
        return case.patient_id, case.observed_at
    if sample.score_id:
        return sample.score_id
    return (case.patient_id, features_key(sample)) if case.patient_id and sample.days is not None else None


def features_key(sample: Sample) -> str:
    """Text that is equal for samples with equal features."""
    return _text(sample.case.features)


def _is_named_and_dated(sample: Sample) -> bool:
    return bool(sample.case.patient_id and sample.case.observed_at)


def _once_for_each_visit(sent: Sequence[Sample], rows: Sequence[int]) -> list[Sample]:
    kept: dict[Hashable, tuple[int, Sample]] = {}
    problems = []
    for place, (row, sample) in enumerate(zip(rows, sent, strict=True)):
        visit = visit_of(sample) or place
        kept_row, other = kept.setdefault(visit, (row, sample))
        if other is sample or _content(other) == _content(sample) or _continues(other, sample):
            continue
        if _continues(sample, other):
            kept[visit] = row, sample
        else:
            shared = "observed_at" if sample.case.observed_at else "features"
            complaint = f"has the patient_id and {shared} of row {kept_row}, but other values."
            problems.append(Problem(f"{complaint} Keep the one that is right.", row=row))
    if problems:
        raise InvalidInput.of(*problems)
    return [sample for _, sample in kept.values()]


def _continues(longer: Sample, shorter: Sample) -> bool:
    """Whether one follows the same case on from where the other was censored."""
    if longer.days is None or shorter.days is None or shorter.outcome != 0:
        return False
    return longer.days > shorter.days and features_key(longer) == features_key(shorter)


def _content(sample: Sample) -> str:
    days = {} if sample.days is None else {"\0days": sample.days}
    return _text({**sample.case.features, "": sample.outcome, **days})


def _text(values: Mapping[str, Value]) -> str:
    return "\0".join(
        f"{name}\0{value}" if isinstance(value, str) else f"{name}\0{value:.{_SIGNIFICANT_DIGITS}g}"
        for name, value in values.items()
    )
