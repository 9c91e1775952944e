"""From a model's arrays to what each case is told."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from nearcase.bundle.estimates import Estimates
from nearcase.domain.scores.prediction import DECIMALS, UNFAMILIAR, Interval, Notice, Prediction
from nearcase.domain.spec import Feature, Kind, Spec, TaskKind
from nearcase.kernels.arrays import Floats

FAR_FROM_EVERY_ROW = Notice(
    UNFAMILIAR,
    "This combination of values is unlike any that the model has seen, so the score is less certain.",
)


def to_predictions(spec: Spec, rows: Floats, estimates: Estimates) -> list[Prediction]:
    names = [feature.name for feature in spec.features]
    imputed = [
        tuple(name for name in compress(names, gaps) if spec.by_name[name].used)
        for gaps in np.isnan(rows).tolist()
    ]
    warnings = [
        _warnings(list(compress(spec.features, estimates.outside[row]))) if unfamiliar else ()
        for row, unfamiliar in enumerate(estimates.unfamiliar.tolist())
    ]
    return [
        Prediction(**scores, imputed=imputed[row], warnings=warnings[row])
        for row, scores in enumerate(_scores(spec, estimates))
    ]


def healthy_position(spec: Spec) -> int | None:
    names = [category.name for category in spec.outcome.classes]
    return None if spec.outcome.healthy_class is None else names.index(spec.outcome.healthy_class)


def _scores(spec: Spec, estimates: Estimates) -> list[dict[str, Any]]:
    values = estimates.values.round(DECIMALS).tolist()
    if estimates.bounds is not None:
        intervals = [Interval(*ends) for ends in estimates.bounds.round(DECIMALS).tolist()]
        return [{"value": value, "interval": ends} for value, ends in zip(values, intervals, strict=True)]
    if estimates.task is TaskKind.TWO_CLASSES:
        return [{"probability": probability} for probability in values]
    names, healthy = [category.name for category in spec.outcome.classes], healthy_position(spec)
    return [
        {
            "probabilities": dict(zip(names, probabilities, strict=True)),
            "predicted_class": names[probabilities.index(max(probabilities))],
            "probability": None if healthy is None else round(1 - probabilities[healthy], DECIMALS),
        }
        for probabilities in values
    ]


def _warnings(outside: Sequence[Feature]) -> tuple[Notice, ...]:
    return tuple(_outside_warning(feature) for feature in outside) or (FAR_FROM_EVERY_ROW,)


def _outside_warning(feature: Feature) -> Notice:
    is_number = feature.kind is Kind.NUMBER
    cause = (
        "is well outside the range of the training data"
        if is_number
        else "has a value that no training row had"
    )
    return Notice(UNFAMILIAR, f'"{feature.name}" {cause}, so the score is less certain.')
