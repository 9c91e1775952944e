"""The same figures within groups of patients, since a good average can hide a group that is served badly."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np

from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.evaluation.metrics.disclosure import is_small, split_for_display
from nearcase.evaluation.metrics.predictions import Rows
from nearcase.kernels.arrays import Bools, Floats

Figures = TypeVar("Figures")

MOST_FEATURES = 6
MOST_CATEGORIES = 12
_DEMOGRAPHIC = re.compile(r"(?<![a-z])(age|sex|gender|male|female|race|ethnic[a-z]*)(?![a-z])|年龄|性别|民族")


@dataclass(frozen=True)
class Subgroup(Generic[Figures]):
    feature: str
    level: str
    # None where the group is hidden.
    figures: Figures | None
    # Its number of rows, where it has no figures because they would be too uncertain to mean anything.
    too_few: int | None = None


def evaluate_subgroups(
    spec: Spec, rows: Floats, predictions: Rows, figures: Callable[[Rows], Figures | None]
) -> tuple[Subgroup[Figures], ...]:
    """The `figures` of each of the `subgroup_masks`. The encoded `rows` have shape (rows, features)."""
    return tuple(
        subgroup
        for feature, levels in subgroup_masks(spec, rows).items()
        for subgroup in evaluate_levels(feature, levels, predictions, figures)
    )


def subgroup_masks(spec: Spec, rows: Floats) -> dict[str, dict[str, Bools]]:
    """By feature and level, a mask of the `rows`: age, sex and ethnicity, then categories and flags."""
    return {
        spec.features[column].name: _levels(spec.features[column], rows[:, column])
        for column in _dividing_columns(spec)
    }


def evaluate_levels(
    feature: str, levels: Mapping[str, Bools], predictions: Rows, figures: Callable[[Rows], Figures | None]
) -> tuple[Subgroup[Figures], ...]:
    """The `figures` of each level that has rows, and none if one level holds everyone."""
    present = {level: among for level, among in levels.items() if among.any()}
    parts = split_for_display(predictions, present) if len(present) > 1 else {}
    found = {level: figures(part) if part else None for level, part in parts.items()}
    return tuple(
        Subgroup(feature, level, found[level], len(part) if part and found[level] is None else None)
        for level, part in parts.items()
    )


def _dividing_columns(spec: Spec) -> list[int]:
    def is_demographic(feature: Feature) -> bool:
        return any(_DEMOGRAPHIC.search(name.lower()) for name in (feature.name, *feature.aliases))

    columns = [
        column
        for column, feature in enumerate(spec.features)
        if len(feature.categories) <= MOST_CATEGORIES
        and (feature.kind is not Kind.NUMBER or is_demographic(feature))
    ]
    return sorted(columns, key=lambda column: not is_demographic(spec.features[column]))[:MOST_FEATURES]


def _levels(feature: Feature, values: Floats) -> dict[str, Bools]:
    if feature.kind is Kind.NUMBER:
        levels = _thirds(values)
    else:
        names = ["no", "yes"] if feature.kind is Kind.FLAG else [each.name for each in feature.categories]
        levels = {name: values == position for position, name in enumerate(names)}
    gaps = np.isnan(values)
    if levels and is_small(int(gaps.sum())):
        # On their own, a few gaps would be hidden and take a real group with them.
        largest = max(levels, key=lambda level: levels[level].sum())
        levels[f"{largest}, or not recorded"] = levels.pop(largest) | gaps
        return levels
    return {**levels, "not recorded": gaps}


def _thirds(values: Floats) -> dict[str, Bools]:
    known = values[~np.isnan(values)]
    if not known.size:
        return {}
    # Rounded, so that a boundary is no patient's own value.
    edges = sorted({float(f"{edge:.2g}") for edge in np.quantile(known, [1 / 3, 2 / 3])})
    return {
        f"under {edges[0]:g}": values < edges[0],
        **{f"{low:g} to under {high:g}": (values >= low) & (values < high) for low, high in pairwise(edges)},
        f"{edges[-1]:g} and over": values >= edges[-1],
    }
