"""The card that a clinician sees on opening a chart."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NotRequired
from urllib.parse import quote, urlencode

from typing_extensions import TypedDict

from nearcase.domain.errors import Problem
from nearcase.domain.prediction import Driver
from nearcase.domain.score import Score
from nearcase.domain.spec import Feature, Kind, Outcome, Spec, Task
from nearcase.domain.tiers import Tier
from nearcase.domain.trend import Trend
from nearcase.fhir import wording
from nearcase.fhir.chart import Chart, Unscorable, why_missing
from nearcase.reports.measures import percent
from nearcase.services.charts import Assessed

Indicator = Literal["info", "warning", "critical"]
_INDICATORS: dict[Tier | None, Indicator] = {Tier.MEDIUM: "warning", Tier.HIGH: "critical"}
_LONGEST_SUMMARY = 139
# Leaves room in a summary for the result, which must never be what is cut.
_LONGEST_SUBJECT = 55
_MOST_DRIVERS = 3
# What GitHub's Markdown reads as markup: anywhere, at the start of a list item, and in a bare link.
_MARKUP = re.compile(r"[\\`*_\[\]<>#|~&$@]|^[-+]|(?<=\d)[.)](?= \S)|:(?=//)|(?<=www)\.", re.IGNORECASE)


class CardSource(TypedDict):
    label: str


class CardLink(TypedDict):
    label: str
    url: str
    type: Literal["absolute"]


class Card(TypedDict):
    summary: str
    indicator: Indicator
    detail: str
    source: CardSource
    links: NotRequired[list[CardLink]]


def card_for(assessed: Assessed[Chart], trend: Trend, public_url: str | None) -> Card:
    score, chart, outcome = assessed.score, assessed.chart, assessed.spec.outcome
    lacking = [
        wording.label_of(finding.feature)
        for name, finding in chart.findings.items()
        if name in score.prediction.imputed or (finding.is_overtaken and finding.feature.used)
    ]
    # Reassurance that rests on a filled-in value could end a search that should go on.
    is_withheld = score.tier is Tier.LOW and bool(lacking)
    result = f"no risk shown, missing {', '.join(lacking)}" if is_withheld else _result(score, outcome, trend)
    sections = (
        _section("Missing, so filled in by the model", _gaps(score, chart)),
        _section("Cautions", _cautions(score, chart)),
        _section("Trend", [_trend(trend, chart, outcome)]),
        _section("Main drivers (associations, not causes)", _drivers(score, chart, outcome)),
        _section("Skipped", _skipped(chart)),
        f"Newest reading: {wording.day_of(score.observed_at, chart.as_of)}. Score {score.id}.",
    )
    card: Card = {
        "summary": _summary(outcome, result),
        "indicator": _INDICATORS.get(score.tier, "info"),
        "detail": "\n\n".join(filter(None, sections)),
        "source": {"label": wording.model_of(score.model)},
    }
    if public_url:
        page = f"/console/models/{quote(score.model.name)}/patient?{urlencode({'id': score.case.patient_id})}"
        card["links"] = [{"label": "Risk over time", "url": public_url + page, "type": "absolute"}]
    return card


def card_without_score(model: str, spec: Spec, refusal: Unscorable) -> Card:
    def label(problem: Problem) -> str:
        feature = spec.by_name.get(problem.field or "")
        return wording.label_of(feature) if feature else problem.field or ""

    labels = ", ".join(filter(None, map(label, refusal.problems)))
    reasons = (f"{label(one)}: {one.message}" if one.field else one.message for one in refusal.problems)
    return {
        "summary": _summary(spec.outcome, f"not scored, missing or unusable: {labels or 'readings'}"),
        "indicator": "info",
        "detail": _section("Why there is no score", reasons),
        "source": {"label": f"nearcase model {model}"},
    }


def _summary(outcome: Outcome, result: str) -> str:
    horizon = "" if outcome.horizon == "present" else f" ({outcome.horizon})"
    return _cut(f"{_cut(wording.outcome_of(outcome), _LONGEST_SUBJECT)}{horizon}: {result}", _LONGEST_SUMMARY)


def _cut(text: str, longest: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def _result(score: Score, outcome: Outcome, trend: Trend) -> str:
    prediction = score.prediction
    if prediction.probability is not None:
        result = f"{score.tier} risk, {_chance(prediction.probability)}"
    elif prediction.probabilities:
        result = f"{_chance(max(prediction.probabilities.values()))} {prediction.predicted_class}"
    else:
        result = f"{wording.estimate_of(prediction, outcome)}"
    course = f", {trend.direction}" if trend.alert else ""
    is_unfamiliar = any(warning.code == "unfamiliar" for warning in prediction.warnings)
    return f"{result}{course}{' (unfamiliar case)' if is_unfamiliar else ''}"


def _chance(probability: float) -> str:
    return "over 99.9%" if probability > 0.999 else percent(probability)


def _section(heading: str, items: Iterable[str]) -> str:
    lines = ["- " + _MARKUP.sub(r"\\\g<0>", " ".join(item.split())) for item in items]
    return "\n".join([f"**{heading}**", "", *lines]) if lines else ""


def _gaps(score: Score, chart: Chart) -> Iterator[str]:
    for finding in (chart.findings[name] for name in score.prediction.imputed):
        yield f"{wording.label_of(finding.feature)}: {why_missing(finding)}"


def _cautions(score: Score, chart: Chart) -> Iterator[str]:
    yield from (warning.message for warning in score.prediction.warnings)
    for finding in chart.findings.values():
        yield from wording.cautions_about(finding)


def _skipped(chart: Chart) -> Iterator[str]:
    for finding in (finding for finding in chart.findings.values() if not finding.gap):
        for reason, entries in wording.skipped_by_reason(finding).items():
            yield f"{wording.label_of(finding.feature)}: {len(entries):,} {reason}"


def _trend(trend: Trend, chart: Chart, outcome: Outcome) -> str:
    if trend.change is None or trend.since is None:
        return "Too few scored visits for a trend."
    latest = max(point.observed_at for point in trend.points if point.reason is None)
    start, end = (wording.day_of(moment, chart.as_of) for moment in (trend.since, latest))
    return f"{trend.direction.capitalize()}: {_difference(trend.change, outcome)} from {start} to {end}"


def _drivers(score: Score, chart: Chart, outcome: Outcome) -> Iterator[str]:
    drivers = score.explanation.drivers[:_MOST_DRIVERS] if score.explanation else ()
    for driver in (driver for driver in drivers if driver.effect):
        finding = chart.findings[driver.feature]
        day = f" ({wording.day_of(finding.at, chart.as_of)})" if finding.at else ""
        named = f"{wording.label_of(finding.feature)} {_value(driver, finding.feature)}{day}"
        yield f"{named}: {_difference(driver.effect, outcome)} against typical values"


def _value(driver: Driver, feature: Feature) -> str:
    if isinstance(driver.value, str):
        return driver.value
    if feature.kind is Kind.FLAG:
        return "yes" if driver.value else "no"
    return wording.amount(driver.value, feature.unit)


def _difference(change: float, outcome: Outcome) -> str:
    if outcome.task is Task.NUMBER:
        return f"{'+' if change > 0 else ''}{wording.amount(change, outcome.unit)}"
    return f"{100 * change:+z.1f} percentage points"
