"""Which of a table's rows a model was trained on. A bundle keeps no identifiers, so the values must tell."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from nearcase.bundle.bundle import Bundle
from nearcase.bundle.site_model.layer import MOST_REPEATED
from nearcase.bundle.started import StartedModel
from nearcase.domain.cases.cohort import Cohort
from nearcase.kernels.arrays import Bools, Floats

# Reckoned as if the columns were independent, which understates it.
NEGLIGIBLE_CHANCE = 0.001


def with_starts(bundle: Bundle, cohort: Cohort) -> Iterator[tuple[Bundle, Cohort]]:
    """The bundle and each that it started from, with the rows in that one's columns."""
    yield bundle, cohort
    if isinstance(model := bundle.model, StartedModel):
        yield from with_starts(model.start, replace(cohort, rows=cohort.at_limits.rows[:, model.shared]))


def trained_on(bundle: Bundle, cohort: Cohort) -> Bools | None:
    """For each row, whether it is a training row. None where too many patients are alike to tell.

    The outcome has no say where the features suffice: a row is the same row when its follow-up is longer.
    """
    training = bundle.model.training
    if not training:
        return np.zeros(len(cohort), dtype=np.bool_)
    # A column that either table lacks would tell every pair of rows apart.
    given = ~np.any([np.isnan(each.at_limits.rows).all(axis=0) for each in (training, cohort)], axis=0)
    if not given.any():
        return None
    trained, rows = (each.at_limits.rows[:, given] for each in (training, cohort))
    distinct = set(_marks(trained))
    if len(distinct) >= (1 - MOST_REPEATED) * len(trained) or _chance_of_a_twin(trained) < NEGLIGIBLE_CHANCE:
        return np.array([row in distinct for row in _marks(rows)], dtype=np.bool_)
    return _as_a_block(training, cohort, given)


def _chance_of_a_twin(trained: Floats) -> float:
    """That a new patient equals one of these rows. Where it is slight, their own repeats are copies."""
    shares = (np.unique(column, return_counts=True)[1] / len(trained) for column in trained.T)
    return len(trained) * prod(float(each @ each) for each in shares)


def _as_a_block(training: Cohort, cohort: Cohort, given: Bools) -> Bools | None:
    """Coarse rows say nothing one by one. The training table can still be known whole, in its own order."""
    trained, rows = (
        _marks(np.column_stack([each.at_limits.rows[:, given], each.outcomes])) for each in (training, cohort)
    )
    found = np.zeros(len(rows), dtype=np.bool_)
    if sorted(trained) == sorted(rows):
        return ~found
    start, remainder = divmod(b"".join(rows).find(b"".join(trained)), len(rows[0]))
    if start < 0 or remainder:
        return None
    found[start : start + len(trained)] = True
    return found


def _marks(rows: Floats) -> list[bytes]:
    """In single precision, to see through the last digits of a conversion or a spreadsheet's save."""
    return [row.tobytes() for row in np.where(np.isnan(rows), np.inf, rows + 0.0).astype(np.float32)]
