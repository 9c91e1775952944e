"""Which of one version's features, or categories, are which of another's."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from nearcase.domain.cases.values import choice_key
from nearcase.domain.matching import fold
from nearcase.domain.spec import Category, Feature

Named = TypeVar("Named", Feature, Category)


def feature_successors(old: Sequence[Feature], new: Sequence[Feature]) -> dict[str, Feature]:
    """By the name of each old feature that has one, the new feature that takes its place."""
    return _successors(old, new, fold)


def category_successors(old: Sequence[Category], new: Sequence[Category]) -> dict[str, Category]:
    """By the name of each old category that has one, the new category that takes its place."""
    return _successors(old, new, choice_key)


def _successors(old: Sequence[Named], new: Sequence[Named], key: Callable[[str], str]) -> dict[str, Named]:
    """The new one for each old name. An alias on either side follows a renaming, so going back works too."""
    by_name = {key(each.name): each for each in new}
    by_any_name = {key(name): each for each in new for name in each.names} | by_name
    found = {each.name: by_any_name[key(each.name)] for each in old if key(each.name) in by_any_name}
    for each in old:
        named = (by_name[key(name)] for name in each.names if key(name) in by_name)
        if each.name not in found and (free := [one for one in named if one not in found.values()]):
            found[each.name] = free[0]
    return found
