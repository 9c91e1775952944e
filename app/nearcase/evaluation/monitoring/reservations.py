"""Figures whose 95% interval leaves out the ideal, though by too little to act on."""

from collections.abc import Iterable, Iterator

from nearcase.evaluation.evaluators.base import SiteFigures
from nearcase.evaluation.metrics.intervals import Estimate
from nearcase.tasks.number import COVERAGE

# By figure: its name, its ideal, and what a value below and above that means.
_IDEALS = {
    "observed_to_expected": (
        "observed over expected",
        1,
        "Risks look somewhat high",
        "Risks look somewhat low",
    ),
    "calibration_slope": ("the slope", 1, "Risks look somewhat extreme", "Risks look somewhat timid"),
    "bias": ("the bias", 0, "Estimates look somewhat low", "Estimates look somewhat high"),
    "coverage": (
        "their coverage",
        COVERAGE,
        "Intervals look somewhat narrow",
        "Intervals look somewhat wide",
    ),
}


def departures(figures: SiteFigures | None) -> Iterator[str]:
    """A sentence for each figure whose interval leaves out its ideal."""
    for attribute, (name, ideal, below, above) in _IDEALS.items():
        found: Estimate | None = getattr(figures, attribute, None)
        if found and found.excludes(ideal):
            yield (
                f"{below if found.value < ideal else above}, not yet certain: {name} is {found.value:.2f} "
                f"({found.low:.2f} to {found.high:.2f})."
            )


def reservations_about(
    recent: SiteFigures | None, overall: SiteFigures | None, parts: Iterable[SiteFigures | None]
) -> tuple[str, ...]:
    """What the figures say against "all is well". The `parts` are the periods and the subgroups."""
    if found := tuple(departures(recent)):
        return found
    if any(departures(overall)):
        return ("Earlier scores were off, so the figures for all scores are too.",)
    if any(sentence for figures in parts for sentence in departures(figures)):
        return ("Some periods or subgroups look somewhat off, as one figure in twenty does by chance.",)
    return ()
