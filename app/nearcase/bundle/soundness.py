"""What a loaded model must satisfy beyond its arrays' shapes, before it may score anyone."""

import numpy as np

from nearcase.bundle.model import Model
from nearcase.domain.spec import Spec, TaskKind
from nearcase.kernels.arrays import Floats, spread_out
from nearcase.kernels.links import DOUBT

REFERENCE_ROWS = 8
# The fewest rows that a model can be trained on, and that a figure about similar cases is taken over.
LEAST_ROWS = 20
TOLERANCE = 1e-7


def reference_predictions(model: Model) -> Floats:
    """The link for a few training rows, which shows whether another machine or release scores alike."""
    return model.predict(model.rows[spread_out(len(model.rows), REFERENCE_ROWS)]).link.ravel()


def check_model(spec: Spec, model: Model, expected: Floats) -> None:
    """Raises ValueError with the cause."""
    if not _fits_its_task(spec, model) or len(model.rows) < LEAST_ROWS:
        raise ValueError("its model does not fit its spec")
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            np.linalg.cholesky(model.gaps.precision)
            found = reference_predictions(model)
    except (FloatingPointError, np.linalg.LinAlgError) as error:
        raise ValueError("its model cannot be computed") from error
    if found.shape != expected.shape or not np.allclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise ValueError("its model does not give the predictions that it gave when it was trained")


def _fits_its_task(spec: Spec, model: Model) -> bool:
    if model.task is TaskKind.NUMBER:
        number = model.number
        return (
            number is not None and number.variance > 0 and number.half_width >= 0 and model.event_rate is None
        )
    ensemble, names = model.ensemble, [category.name for category in spec.outcome.classes]
    means = [ensemble.memory.targets] + ([] if ensemble.forest is None else [ensemble.forest.values])
    if model.number is not None or not all(((part >= 0) & (part <= 1 + DOUBT)).all() for part in means):
        return False
    if not np.isin(model.outcomes, np.arange(len(ensemble.intercept))).all():
        return False
    if model.task is TaskKind.TWO_CLASSES:
        return model.event_rate is not None and 0 < model.event_rate < 1 and 0 < model.outcomes.mean() < 1
    return model.event_rate is None and len(names) > 1 and spec.outcome.healthy_class in [None, *names]
