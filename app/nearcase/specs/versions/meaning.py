"""Whether two versions answer the same question. If they do not, they are two models."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import listed
from nearcase.domain.spec import Outcome
from nearcase.domain.spec.horizon import Horizon
from nearcase.domain.spec.units import convert
from nearcase.specs.versions.conversion import VersionConverter
from nearcase.tasks import task_of

_RENAMED = " (a class that was only renamed needs its old name as an alias)"


class Aspect(StrEnum):
    OUTCOME = "outcome"
    KIND = "kind of outcome"
    HORIZON = "horizon"
    EVENT = "event"
    CLASSES = "set of classes"
    COMPETING = "competing event"
    HEALTHY = "healthy class"
    UNIT = "unit"


class Difference(NamedTuple):
    aspect: Aspect
    # In the converter's target, and in its source.
    new: str
    old: str
    advice: str = ""


def other_meaning(converter: VersionConverter) -> str | None:
    """Why the target is another model than the source, which is the active version."""
    if (found := next(_differences(converter), None)) is None:
        return None
    return (
        f"Its {found.aspect} is {found.new}, and the active version's is {found.old}{found.advice}. Stored "
        "outcomes and tiers would change their meaning, so this is another model: train it with a --name of "
        "its own."
    )


def other_prediction(converter: VersionConverter) -> Difference | None:
    """Why the two versions' predictions cannot be set against the same outcomes, if they cannot.

    Nothing stored is at stake in that, so the healthy class may differ, and a horizon may go unstated.
    """
    states_both = converter.source.outcome.horizon and converter.target.outcome.horizon
    harmless = {Aspect.HEALTHY} if states_both else {Aspect.HEALTHY, Aspect.HORIZON}
    return next((one for one in _differences(converter) if one.aspect not in harmless), None)


def _differences(converter: VersionConverter) -> Iterator[Difference]:
    """How the two outcomes differ, the plainest way first."""
    old, new = converter.source.outcome, converter.target.outcome
    if not converter.follows_outcome:
        advice = f' (if those are one, put aliases = ["{old.column}"] under [outcome] in the spec)'
        yield Difference(Aspect.OUTCOME, f'"{new.column}"', f'"{old.column}"', advice)
    elif old.task is not new.task:
        yield Difference(Aspect.KIND, task_of(new).wording.description, task_of(old).wording.description)
    else:
        yield from _other_horizon(old, new)
        yield from _other_classes(converter)
        yield from _other_unit(old, new)


def _other_horizon(old: Outcome, new: Outcome) -> Iterator[Difference]:
    before, after = (Horizon.parse(each.horizon) for each in (old, new))
    if (before and round(before.days, 6)) != (after and round(after.days, 6)):
        yield Difference(Aspect.HORIZON, new.horizon or "not stated", old.horizon or "not stated")


def _other_classes(converter: VersionConverter) -> Iterator[Difference]:
    old, new = converter.source.outcome, converter.target.outcome
    before, after = task_of(old).reader, task_of(new).reader
    carried = {each.name: converter.convert_class(each.name) for each in old.classes}
    ours, theirs = (
        [name for name in one.outcome.class_names if name not in one.competing] for one in (before, after)
    )
    if before.event and carried[before.event] != after.event:
        advice = _RENAMED if carried[before.event] is None else ""
        yield Difference(Aspect.EVENT, f'"{after.event}"', f'"{before.event}"', advice)
    if len(ours) != len(theirs) or {carried[name] for name in ours} != set(theirs):
        yield Difference(
            Aspect.CLASSES, listed(theirs), listed(ours), _RENAMED if None in carried.values() else ""
        )
    if any(carried[name] in theirs for name in before.competing):
        yield Difference(Aspect.COMPETING, listed(after.competing) or "none", listed(before.competing))
    if (old.healthy_class and carried[old.healthy_class]) != new.healthy_class:
        yield Difference(Aspect.HEALTHY, new.healthy_class or "none", old.healthy_class or "none")


def _other_unit(old: Outcome, new: Outcome) -> Iterator[Difference]:
    try:
        if old.unit and new.unit:
            convert(1.0, old.unit, task_of(new).reader.column)
    except InvalidInput:
        yield Difference(Aspect.UNIT, str(new.unit), str(old.unit))
