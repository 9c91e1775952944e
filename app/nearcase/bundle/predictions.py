"""From a model's arrays to what each case is told."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from nearcase.bundle.predictor import Output
from nearcase.domain.scores.prediction import UNFAMILIAR, Notice, Prediction, Remarks
from nearcase.domain.spec import Feature, Kind, Spec
from nearcase.kernels.arrays import Floats

FAR_FROM_EVERY_ROW = Notice(
    UNFAMILIAR,
    "This combination of values is unlike any that the model has seen, so the score is less certain.",
)


def to_predictions(spec: Spec, rows: Floats, output: Output) -> list[Prediction]:
    names = [feature.name for feature in spec.features]
    remarks: list[Remarks] = [
        {
            "imputed": tuple(name for name in compress(names, gaps) if spec.by_name[name].used),
            "warnings": _warnings(list(compress(spec.features, output.outside[row]))) if unfamiliar else (),
        }
        for row, (gaps, unfamiliar) in enumerate(
            zip(np.isnan(rows).tolist(), output.unfamiliar.tolist(), strict=True)
        )
    ]
    return output.task.predictions(output.link, output.variance, remarks)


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
