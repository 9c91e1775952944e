"""The CDS Hooks card that a clinician sees on opening a patient's record."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NotRequired
from urllib.parse import quote, urlencode

from typing_extensions import TypedDict

from nearcase.domain import wording
from nearcase.domain.errors import Problem
from nearcase.domain.scores.score import Score
from nearcase.domain.scores.trend import Trend
from nearcase.domain.spec import Outcome, Spec, Tier
from nearcase.fhir import remarks
from nearcase.fhir.records.extract import RecordExtract, Unscorable, why_missing
from nearcase.services.scoring.single import Assessed
from nearcase.tasks import task_of

Indicator = Literal["info", "warning", "critical"]
_MOST_DRIVERS = 3
# What GitHub's Markdown reads as markup: anywhere, at the start of a list item, and in a bare link.
_MARKUP = re.compile(r"[\\`*_\[\]<>#|~&$@]|^[-+]|(?<=\d)[.)](?= \S)|:(?=//)|(?<=www)\.", re.IGNORECASE)
_INDICATORS: dict[Tier | None, Indicator] = {Tier.MEDIUM: "warning", Tier.HIGH: "critical"}
_LONGEST_SUMMARY = 139
# Leaves room in a summary for the result, which must never be what is cut.
_LONGEST_SUBJECT = 70


class HookCardSource(TypedDict):
    label: str


class HookCardLink(TypedDict):
    label: str
    url: str
    type: Literal["absolute"]


class HookCard(TypedDict):
    summary: str
    indicator: Indicator
    detail: str
    source: HookCardSource
    links: NotRequired[list[HookCardLink]]


def hook_card(assessed: Assessed[RecordExtract], trend: Trend, public_url: str | None) -> HookCard:
    score, extract, outcome = assessed.score, assessed.extract, assessed.spec.outcome
    lacking = [
        wording.label(finding.feature)
        for name, finding in extract.findings.items()
        if name in score.prediction.imputed or (finding.is_overtaken and finding.feature.used)
    ]
    # Reassurance that rests on a filled-in value could end a search that should go on.
    is_withheld = score.tier is Tier.LOW and bool(lacking)
    result = f"no risk shown, missing {', '.join(lacking)}" if is_withheld else _result(score, outcome, trend)
    card: HookCard = {
        "summary": _summary(assessed.spec, result),
        "indicator": _INDICATORS.get(score.tier, "info"),
        "detail": _detail(assessed, trend, is_withheld),
        "source": {"label": remarks.model_of(score.model)},
    }
    if public_url:
        page = f"/console/models/{quote(score.model.name)}/patient?{urlencode({'id': score.case.patient_id})}"
        card["links"] = [{"label": "Risk over time", "url": public_url + page, "type": "absolute"}]
    return card


def hook_card_without_score(model: str, spec: Spec, refusal: Unscorable) -> HookCard:
    def label(problem: Problem) -> str:
        feature = spec.by_name.get(problem.field or "")
        return wording.label(feature) if feature else problem.field or ""

    labels = ", ".join(filter(None, map(label, refusal.problems)))
    reasons = (f"{label(one)}: {one.message}" if one.field else one.message for one in refusal.problems)
    return {
        "summary": _summary(spec, f"not scored, missing or unusable: {labels or 'readings'}"),
        "indicator": "info",
        "detail": _section("Why there is no score", reasons),
        "source": {"label": f"nearcase model {model}"},
    }


def _summary(spec: Spec, result: str) -> str:
    # A subject ends in its horizon, which must stay.
    subject = _cut(task_of(spec.outcome).subject, _LONGEST_SUBJECT, ending=_LONGEST_SUBJECT // 2)
    return _cut(f"{subject}: {result}", _LONGEST_SUMMARY)


def _cut(text: str, longest: int, ending: int = 0) -> str:
    line = " ".join(text.split())
    return line if len(line) <= longest else f"{line[: longest - ending - 1]}…{line[len(line) - ending :]}"


def _result(score: Score, outcome: Outcome, trend: Trend) -> str:
    prediction = score.prediction
    result = prediction.in_words(outcome, score.tiers.cutoffs)
    course = f", {trend.direction}" if trend.alert else ""
    return f"{result}{course}{' (unfamiliar case)' if prediction.is_unfamiliar else ''}"


def _detail(assessed: Assessed[RecordExtract], trend: Trend, is_withheld: bool) -> str:
    """The card's Markdown. It leaves out the risk itself, and the interval of a risk that is withheld."""
    score, extract, spec = assessed.score, assessed.extract, assessed.spec
    sections = (
        _section("How sure the score is", _certainty(score, spec, is_withheld)),
        _section("Missing, so filled in by the model", _missing(score, extract)),
        _section("Cautions", remarks.cautions(score, extract, spec)),
        _section("Trend", [_trend(trend, extract, spec)]),
        _section("Main drivers (associations, not causes)", _drivers(score, extract, spec)),
        _section("Skipped", _skipped(extract)),
        f"Newest reading: {remarks.day_of(score.observed_at, extract.as_of)}. Score {score.id}.",
    )
    return "\n\n".join(filter(None, sections))


def _section(heading: str, items: Iterable[str]) -> str:
    """A Markdown list whose items stay plain text, or nothing if there are none."""
    lines = ["- " + _MARKUP.sub(r"\\\g<0>", " ".join(item.split())) for item in items]
    return "\n".join([f"**{heading}**", "", *lines]) if lines else ""


def _certainty(score: Score, spec: Spec, is_withheld: bool) -> Iterator[str]:
    if not is_withheld:
        yield from remarks.certainty(score)
    if score.most_informative:
        yield wording.would_narrow(spec.by_name[score.most_informative])


def _missing(score: Score, extract: RecordExtract) -> Iterator[str]:
    for finding in (extract.findings[name] for name in score.prediction.imputed):
        yield f"{wording.label(finding.feature)}: {why_missing(finding)}"


def _skipped(extract: RecordExtract) -> Iterator[str]:
    for finding in (finding for finding in extract.findings.values() if not finding.gap):
        for reason, entries in remarks.skipped_by_reason(finding).items():
            yield f"{wording.label(finding.feature)}: {len(entries):,} {reason}"


def _trend(trend: Trend, extract: RecordExtract, spec: Spec) -> str:
    if trend.change is None or trend.since is None:
        return "Too few scored visits for a trend."
    latest = next(point.observed_at for point in reversed(trend.points) if point.reason is None)
    start, end = (remarks.day_of(moment, extract.as_of) for moment in (trend.since, latest))
    course = f"{trend.direction.capitalize()}: {_difference(trend.change, spec)} from {start} to {end}"
    return ". ".join([course, *trend.basis(spec)])


def _drivers(score: Score, extract: RecordExtract, spec: Spec) -> Iterator[str]:
    drivers = score.explanation.drivers[:_MOST_DRIVERS] if score.explanation else ()
    for driver in (driver for driver in drivers if driver.effect):
        finding = extract.findings[driver.feature]
        day = f" ({remarks.day_of(finding.at, extract.as_of)})" if finding.at else ""
        named = f"{wording.label(finding.feature)} {wording.value(driver.value, finding.feature)}{day}"
        yield f"{named}: {_difference(driver.effect, spec)} against typical values"


def _difference(change: float, spec: Spec) -> str:
    return f"{'-' if change < 0 else '+'}{task_of(spec.outcome).change_in_words(change)}"
