"""What a loaded model must satisfy beyond its arrays' shapes, before it may score anyone."""

import numpy as np

from nearcase.bundle.model import Model
from nearcase.kernels.arrays import Floats, spread_out

REFERENCE_ROWS = 8
# The fewest rows that a model can be trained on, and that a figure about similar cases is taken over.
LEAST_ROWS = 20
TOLERANCE = 1e-7


def reference_predictions(model: Model) -> Floats:
    """Figures for a few training rows, which show whether another machine or release scores alike."""
    link = model.predict(model.rows[spread_out(len(model.rows), REFERENCE_ROWS)]).link
    return model.task.reference(link).ravel()


def check_model(model: Model, expected: Floats) -> None:
    """Raises ValueError with the cause."""
    if not model.task.is_sound(model.ensemble, model.training) or len(model.rows) < LEAST_ROWS:
        raise ValueError("its model does not fit its spec")
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            np.linalg.cholesky(model.gaps.precision)
            found = reference_predictions(model)
    except (FloatingPointError, np.linalg.LinAlgError) as error:
        raise ValueError("its model cannot be computed") from error
    if found.shape != expected.shape or not np.allclose(found, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise ValueError("its model does not give the predictions that it gave when it was trained")
