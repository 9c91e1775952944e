"""What a RiskAssessment and a card both say in words."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from nearcase.domain.prediction import Prediction
from nearcase.domain.score import ModelStamp
from nearcase.domain.spec import Feature, Outcome, Task
from nearcase.domain.values import FLAG_WORDS, choice_key
from nearcase.fhir.entries import Entry
from nearcase.fhir.finding import AsOf, Finding, Reason


def label_of(feature: Feature) -> str:
    return feature.label or feature.name


def outcome_of(outcome: Outcome) -> str:
    """What the score is of. An event other than a plain yes is spelt out, lest the risk be read inverted."""
    label = outcome.label or outcome.column
    if outcome.healthy_class is not None:
        return f"{label} other than {outcome.healthy_class}"
    if outcome.task is Task.TWO_CLASSES and not FLAG_WORDS.get(choice_key(outcome.classes[1].name)):
        return f"{label} = {outcome.classes[1].name}"
    return label


def model_of(stamp: ModelStamp) -> str:
    return f"nearcase model {stamp.name}, version {stamp.version}, memory {stamp.memory_version}"


def amount(number: float, unit: str | None) -> str:
    return f"{float(f'{number:.4g}'):zg} {unit or ''}".rstrip()


def estimate_of(prediction: Prediction, outcome: Outcome) -> str | None:
    """Of a model that predicts a number."""
    if prediction.value is None or prediction.interval is None:
        return None
    low, high = amount(prediction.interval.low, None), amount(prediction.interval.high, None)
    return f"{amount(prediction.value, outcome.unit)}, likely {low} to {high}"


def day_of(moment: datetime, as_of: AsOf) -> str:
    return moment.astimezone(as_of.zone).date().isoformat()


def skipped_by_reason(finding: Finding) -> dict[Reason, list[Entry]]:
    """Older readings are worth a word only where there is no newer one."""
    grouped = defaultdict(list)
    for one in finding.skipped:
        if finding.gap or one.reason is not Reason.TOO_OLD:
            grouped[one.reason].append(one.entry)
    return grouped


def cautions_about(finding: Finding) -> Iterator[str]:
    if finding.is_overtaken:
        yield f"{label_of(finding.feature)}: a newer result is inexact, so an older one was used."
    if not finding.is_final:
        yield f"{label_of(finding.feature)}: the reading used is not marked as final."
