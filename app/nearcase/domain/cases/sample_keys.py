"""What samples are compared by."""

from collections.abc import Hashable, Mapping

from nearcase.domain.cases.case import Sample, Value

# Enough to see through the last digits of a unit conversion, or of a spreadsheet's save.
_SIGNIFICANT_DIGITS = 9


def visit_of(sample: Sample) -> Hashable | None:
    """What a sample shares with its corrections and its longer follow-up, if anything is sure to tell."""
    case = sample.case
    if case.patient_id and case.observed_at:
        return case.patient_id, case.observed_at
    if sample.score_id:
        return sample.score_id
    return (case.patient_id, features_key(sample)) if case.patient_id and sample.days is not None else None


def features_key(sample: Sample) -> str:
    """Text that is equal for samples with equal features."""
    return _text(sample.case.features)


def outcome_key(sample: Sample) -> str:
    """Text that is equal for samples with equal outcomes, and equally long follow-up."""
    return _text({"": sample.outcome} if sample.days is None else {"": sample.outcome, "days": sample.days})


def content_key(sample: Sample) -> tuple[str, str]:
    return features_key(sample), outcome_key(sample)


def _text(values: Mapping[str, Value]) -> str:
    return "\0".join(
        f"{name}\0{value}" if isinstance(value, str) else f"{name}\0{value:.{_SIGNIFICANT_DIGITS}g}"
        for name, value in values.items()
    )
