"""A card's detail, in Markdown."""

import re
from collections.abc import Iterable, Iterator

from nearcase.domain.score import Score
from nearcase.domain.spec import Spec
from nearcase.domain.trend import Trend
from nearcase.fhir import remarks
from nearcase.fhir.chart import Chart, why_missing
from nearcase.reports import wording
from nearcase.services.charts import Assessed

_MOST_DRIVERS = 3
# What GitHub's Markdown reads as markup: anywhere, at the start of a list item, and in a bare link.
_MARKUP = re.compile(r"[\\`*_\[\]<>#|~&$@]|^[-+]|(?<=\d)[.)](?= \S)|:(?=//)|(?<=www)\.", re.IGNORECASE)


def detail_of(assessed: Assessed[Chart], trend: Trend) -> str:
    """It never gives the risk itself, which only the summary may show or withhold."""
    score, chart, spec = assessed.score, assessed.chart, assessed.spec
    sections = (
        section("Missing, so filled in by the model", _gaps(score, chart)),
        section("Cautions", remarks.cautions(score, chart, spec)),
        section("Trend", [_trend(trend, chart, spec)]),
        section("Main drivers (associations, not causes)", _drivers(score, chart, spec)),
        section("Skipped", _skipped(chart)),
        f"Newest reading: {remarks.day_of(score.observed_at, chart.as_of)}. Score {score.id}.",
    )
    return "\n\n".join(filter(None, sections))


def section(heading: str, items: Iterable[str]) -> str:
    lines = ["- " + _MARKUP.sub(r"\\\g<0>", " ".join(item.split())) for item in items]
    return "\n".join([f"**{heading}**", "", *lines]) if lines else ""


def _gaps(score: Score, chart: Chart) -> Iterator[str]:
    for finding in (chart.findings[name] for name in score.prediction.imputed):
        yield f"{wording.label(finding.feature)}: {why_missing(finding)}"


def _skipped(chart: Chart) -> Iterator[str]:
    for finding in (finding for finding in chart.findings.values() if not finding.gap):
        for reason, entries in remarks.skipped_by_reason(finding).items():
            yield f"{wording.label(finding.feature)}: {len(entries):,} {reason}"


def _trend(trend: Trend, chart: Chart, spec: Spec) -> str:
    if trend.change is None or trend.since is None:
        return "Too few scored visits for a trend."
    latest = max(point.observed_at for point in trend.points if point.reason is None)
    start, end = (remarks.day_of(moment, chart.as_of) for moment in (trend.since, latest))
    return f"{trend.direction.capitalize()}: {_difference(trend.change, spec)} from {start} to {end}"


def _drivers(score: Score, chart: Chart, spec: Spec) -> Iterator[str]:
    drivers = score.explanation.drivers[:_MOST_DRIVERS] if score.explanation else ()
    for driver in (driver for driver in drivers if driver.effect):
        finding = chart.findings[driver.feature]
        day = f" ({remarks.day_of(finding.at, chart.as_of)})" if finding.at else ""
        named = f"{wording.label(finding.feature)} {wording.value(driver.value, finding.feature)}{day}"
        yield f"{named}: {_difference(driver.effect, spec)} against typical values"


def _difference(change: float, spec: Spec) -> str:
    return f"{'-' if change < 0 else '+'}{wording.change(change, spec)}"
