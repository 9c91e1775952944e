"""What a RiskAssessment and a card both say in words."""

from collections.abc import Iterator
from datetime import datetime

from nearcase.domain.results.finding import AsOf
from nearcase.domain.scores.score import ModelStamp, Score
from nearcase.domain.spec import Spec
from nearcase.domain.wording import crossing, labelled, likely_range


def model_of(stamp: ModelStamp) -> str:
    return f"nearcase model {stamp.name}, version {stamp.version}, memory {stamp.memory_version}"


def day_of(moment: datetime, as_of: AsOf) -> str:
    return moment.astimezone(as_of.zone).date().isoformat()


def certainty(score: Score) -> list[str]:
    """Sentences on a risk's interval, and on any cut-off that it crosses."""
    interval, cutoffs = score.prediction.interval, score.tiers.cutoffs
    if score.tier is None or interval is None:
        return []
    return list(filter(None, [likely_range(interval, cutoffs), crossing(interval, cutoffs)]))


def cautions(score: Score, spec: Spec) -> Iterator[str]:
    yield from (labelled(warning.message, spec) for warning in score.prediction.warnings)
