"""Whether two versions answer the same question. If they do not, they are two models."""

from nearcase.domain.errors import InvalidInput
from nearcase.domain.matching import listed
from nearcase.domain.spec import Outcome
from nearcase.domain.spec.horizon import Horizon
from nearcase.domain.spec.units import convert
from nearcase.services.models.conversion import VersionConverter
from nearcase.tasks import task_of


def other_meaning(converter: VersionConverter) -> str | None:
    """Why the target is another model than the source, which is the active version."""
    old, new = converter.source.outcome, converter.target.outcome
    difference = _other_outcome(converter) or _other_horizon(old, new) or _other_classes(converter)
    difference = difference or _other_unit(old, new)
    return difference and (
        f"{difference} Stored outcomes and tiers would change their meaning, so this is another model: "
        "train it with a --name of its own."
    )


def _other_outcome(converter: VersionConverter) -> str | None:
    old, new = converter.source.outcome, converter.target.outcome
    if not converter.follows_outcome:
        return (
            f'Its outcome is "{new.column}", and the active version\'s is "{old.column}" '
            f'(if those are one, put aliases = ["{old.column}"] under [outcome] in the spec).'
        )
    if old.task is not new.task:
        return _contrast("kind of outcome", task_of(new).description, task_of(old).description)
    return None


def _other_horizon(old: Outcome, new: Outcome) -> str | None:
    before, after = (Horizon.parse(each.horizon) for each in (old, new))
    if (before and round(before.days, 6)) == (after and round(after.days, 6)):
        return None
    return _contrast("horizon", new.horizon or "not stated", old.horizon or "not stated")


def _other_classes(converter: VersionConverter) -> str | None:
    old, new = converter.source.outcome, converter.target.outcome
    before, after = task_of(old), task_of(new)
    carried = {each.name: converter.class_called(each.name) for each in old.classes}
    ours, theirs = (
        [each.name for each in task.outcome.classes if each.name not in task.competing]
        for task in (before, after)
    )
    if before.event and carried[before.event] != after.event:
        return _contrast("event", f'"{after.event}"', f'"{before.event}"', carried[before.event] is None)
    if len(ours) != len(theirs) or {carried[name] for name in ours} != set(theirs):
        return _contrast("set of classes", listed(theirs), listed(ours), None in carried.values())
    if any(carried[name] in theirs for name in before.competing):
        return _contrast("competing event", listed(after.competing) or "none", listed(before.competing))
    if (old.healthy_class and carried[old.healthy_class]) != new.healthy_class:
        return _contrast("healthy class", new.healthy_class or "none", old.healthy_class or "none")
    return None


def _other_unit(old: Outcome, new: Outcome) -> str | None:
    try:
        if old.unit and new.unit:
            convert(1.0, old.unit, task_of(new).column)
    except InvalidInput:
        return _contrast("unit", str(new.unit), str(old.unit))
    return None


def _contrast(what: str, new: str, old: str, may_be_renamed: bool = False) -> str:
    mend = " (a class that was only renamed needs its old name as an alias)" if may_be_renamed else ""
    return f"Its {what} is {new}, and the active version's is {old}{mend}."
