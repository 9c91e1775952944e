"""Which rows of an upload are new to a memory."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from nearcase.domain.cases.case import Sample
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
    """A row that names its patient and time replaces its earlier self. Any other is skipped if remembered.

    Equal rows without a name are all kept within one upload, since two patients can be alike.
    """
    earlier: dict[Hashable, list[int]] = {}
    known: set[Hashable] = set()
    for sample_id, sample in remembered.items():
        earlier.setdefault(_visit(sample), []).append(sample_id)
        content = _content(sample)
        known |= {(None, content), (sample.case.patient_id, content)}

    new: list[Sample] = []
    replaced: set[int] = set()
    for sample in _once_for_each_visit(sent, rows):
        visit, content = _visit(sample), _content(sample)
        if visit is None:
            if (sample.case.patient_id, content) not in known:
                new.append(sample)
        elif [_content(remembered[sample_id]) for sample_id in earlier.get(visit, ())] != [content]:
            new.append(sample)
            replaced.update(earlier.get(visit, ()))
    return Difference(new, frozenset(replaced), len(sent) - len(new))


def _once_for_each_visit(sent: Sequence[Sample], rows: Sequence[int]) -> list[Sample]:
    first: dict[Hashable, tuple[int, Sample]] = {}
    problems = []
    for row, sample in zip(rows, sent, strict=True):
        first_row, first_sample = first.setdefault(_visit(sample) or row, (row, sample))
        if first_row != row and _content(first_sample) != _content(sample):
            complaint = f"has the patient_id and observed_at of row {first_row}, but other values."
            problems.append(Problem(f"{complaint} Keep the one that is right.", row=row))
    if problems:
        raise InvalidInput.of(*problems)
    return [sample for _, sample in first.values()]


def _visit(sample: Sample) -> tuple[str, datetime] | None:
    case = sample.case
    return (case.patient_id, case.observed_at) if case.patient_id and case.observed_at else None


def _content(sample: Sample) -> str:
    values = (*sample.case.features.items(), ("", sample.outcome))
    return "\0".join(
        f"{name}\0{value}" if isinstance(value, str) else f"{name}\0{value:.{_SIGNIFICANT_DIGITS}g}"
        for name, value in values
    )
