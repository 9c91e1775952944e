"""What a RiskAssessment and a card both say in words."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from nearcase.domain.scores.score import ModelStamp, Score
from nearcase.domain.spec import Spec
from nearcase.domain.wording import crossing, label, labelled, likely_range
from nearcase.fhir.records.extract import RecordExtract
from nearcase.fhir.records.record import AsOf, Finding, Reason
from nearcase.fhir.records.resources import Entry


def model_of(stamp: ModelStamp) -> str:
    return f"nearcase model {stamp.name}, version {stamp.version}, memory {stamp.memory_version}"


def day_of(moment: datetime, as_of: AsOf) -> str:
    return moment.astimezone(as_of.zone).date().isoformat()


def skipped_by_reason(finding: Finding) -> dict[Reason, list[Entry]]:
    """The skipped entries worth a mention. Old readings are so only where there is no newer one."""
    grouped = defaultdict(list)
    for one in finding.skipped:
        if finding.gap or one.reason is not Reason.TOO_OLD:
            grouped[one.reason].append(one.entry)
    return grouped


def certainty(score: Score) -> list[str]:
    """Sentences on a risk's interval, and on any cut-off that it crosses."""
    interval, cutoffs = score.prediction.interval, score.tiers.cutoffs
    if score.tier is None or interval is None:
        return []
    return list(filter(None, [likely_range(interval, cutoffs), crossing(interval, cutoffs)]))


def cautions(score: Score, extract: RecordExtract, spec: Spec) -> Iterator[str]:
    yield from (labelled(warning.message, spec) for warning in score.prediction.warnings)
    for finding in extract.findings.values():
        if finding.is_overtaken:
            yield f"{label(finding.feature)}: a newer result is inexact, so an older one was used."
        if not finding.is_final:
            yield f"{label(finding.feature)}: the reading used is not marked as final."
