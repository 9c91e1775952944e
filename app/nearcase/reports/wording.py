"""How risks, numbers, times and names are written for a clinician."""

import re
from datetime import datetime, time, tzinfo
from math import floor, log10

from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.case import Value
from nearcase.domain.cases.values import FLAG_WORDS, choice_key
from nearcase.domain.scores.prediction import DECIMALS
from nearcase.domain.scores.tiers import TierCutoffs
from nearcase.domain.spec import Feature, Kind, Spec, TaskKind

_QUOTED = re.compile(r'"([^"]+)"')


def risk(probability: float, cutoffs: TierCutoffs | None = None) -> str:
    """Rounded no further than keeps it in its tier, and short of certainty: 0.2996 is 29.96%, not 30%."""
    for decimals in range(2 if probability >= 0.1 else 3, DECIMALS + 1):
        rounded = round(probability, decimals)
        if 0 < rounded < 1 and (cutoffs is None or cutoffs.tier_of(rounded) is cutoffs.tier_of(probability)):
            break
    return f"{rounded:.{decimals - 2}%}"


def cutoff(probability: float) -> str:
    return f"{probability * 100:.10g}%"


def estimate(value: float, figures: int = 3) -> str:
    """A number that is not known exactly. One with more whole digits than `figures` keeps them."""
    return f"{value:z,.{min(_decimals(value, figures), DECIMALS)}f}"


def _decimals(number: float, figures: int) -> int:
    return max(0, figures - 1 - floor(log10(abs(number)))) if number else 0


def change(amount: float, spec: Spec) -> str:
    """The size of a move in the score, without its sign."""
    if spec.outcome.task is TaskKind.NUMBER:
        return with_unit(estimate(abs(amount), figures=2), spec.outcome.unit)
    points = abs(amount) * 100
    return f"{points:.{0 if points >= 9.95 else 1}f} points"


def with_unit(number: str, unit: str | None) -> str:
    return f"{number}{'' if unit == '%' else ' '}{unit}" if unit else number


def value(given: Value, feature: Feature) -> str:
    if isinstance(given, str):
        return name(given)
    if feature.kind is Kind.FLAG:
        return "yes" if given else "no"
    # A converted value has more digits than were ever measured.
    return with_unit(f"{round(given, max(2, _decimals(given, figures=4))):.15g}", feature.unit)


def when(moment: datetime, zone: tzinfo) -> str:
    """A visit that was given as a date alone is at midnight, and reads as that date."""
    local = moment.astimezone(zone)
    day = f"{local.day} {local:%b %Y}"
    return day if local.time() == time() else f"{day}, {local:%H:%M %Z}"


def sentence(message: str) -> str:
    """A problem's message is written to follow its place, so it starts with a small letter."""
    return message[:1].upper() + message[1:]


def title(bundle: Bundle) -> str:
    return bundle.spec.title or bundle.name


def name(code: str) -> str:
    return code.replace("_", " ")


def label(feature: Feature) -> str:
    return feature.label or name(feature.name)


def outcome(spec: Spec) -> str:
    return spec.outcome.label or name(spec.outcome.column)


def subject(spec: Spec) -> str:
    """What the score is a chance, or an estimate, of."""
    predicted, what = spec.outcome, outcome(spec)
    if predicted.healthy_class:
        what += f": other than {name(predicted.healthy_class)}"
    elif (
        predicted.task is TaskKind.TWO_CLASSES and FLAG_WORDS.get(choice_key(predicted.classes[1].name)) != 1
    ):
        what += f": {name(predicted.classes[1].name)}"
    if predicted.horizon in (None, "present"):
        return what
    return f"{what}, {'after' if predicted.task is TaskKind.NUMBER else 'within'} {predicted.horizon}"


def labelled(message: str, spec: Spec) -> str:
    """A message written for programmers, with each feature under the label that the page gives it."""
    return _QUOTED.sub(
        lambda found: f'"{label(spec.by_name[found[1]])}"' if found[1] in spec.by_name else found[0], message
    )
