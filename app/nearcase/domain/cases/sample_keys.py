"""What samples are compared by."""

from collections.abc import Hashable

from nearcase.domain.cases.case import Sample


def visit_of(sample: Sample) -> Hashable | None:
    """What a sample shares with its corrections and its longer follow-up, if anything is sure to tell."""
    case = sample.case
    if case.patient_id and case.observed_at:
        return case.patient_id, case.observed_at
    if sample.score_id:
        return sample.score_id
    return (case.patient_id, sample.features_key) if case.patient_id and sample.days is not None else None


def content_key(sample: Sample) -> tuple[str, str]:
    return sample.features_key, sample.outcome_key
