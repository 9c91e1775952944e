"""Rows that lie far from all others, as a slipped decimal point or another unit puts them."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

from nearcase.domain.cases.cohort import Cohort
from nearcase.domain.spec import Kind, Spec
from nearcase.evaluation.surprises import robust_spread
from nearcase.kernels.arrays import Floats

# Not the very nearest, so that a few rows with the same slip do not vouch for each other.
NEIGHBOURS = 8
MOST_REFERENCE_ROWS = 5000
# In standard deviations: how much further from its neighbours than the usual row a suspect is.
SUSPECT_DISTANCE = 5.0


@dataclass(frozen=True)
class Suspect:
    position: int
    # In multiples of the least that is suspect, which lets reasons of different kinds share one ranking.
    severity: float
    reason: str


def outliers(spec: Spec, cohort: Cohort) -> list[Suspect]:
    """The suspect rows, going by unclipped numbers: the model's clipping would hide what we look for."""
    columns = [column for column, feature in enumerate(spec.features) if feature.kind is Kind.NUMBER]
    if not columns:
        return []
    z = np.column_stack([_standardised(cohort.rows[:, column]) for column in columns])
    offsets = z - _neighbourhoods(z, cohort)
    distances = np.linalg.norm(offsets, axis=1)
    severity = np.sqrt(np.maximum(distances**2 - np.median(distances) ** 2, 0)) / SUSPECT_DISTANCE
    blamed = np.where(z == 0, 0, np.abs(offsets)).argmax(axis=1)
    return [
        Suspect(
            int(row),
            float(severity[row]),
            f'Far from all other rows: "{spec.features[columns[blamed[row]]].name}" is much '
            f"{'higher' if offsets[row, blamed[row]] > 0 else 'lower'} than in the nearest ones.",
        )
        for row in np.flatnonzero(severity > 1)
    ]


def _standardised(values: Floats) -> Floats:
    known = values[~np.isnan(values)]
    spread = robust_spread(known) if known.size else 0.0
    return np.nan_to_num((values - np.median(known)) / spread) if spread else np.zeros(len(values))


def _neighbourhoods(z: Floats, cohort: Cohort) -> Floats:
    """For each row, the median of the nearest rows of other patients."""
    reference = np.random.default_rng(0).permutation(len(z))[:MOST_REFERENCE_ROWS]
    count = min(NEIGHBOURS, len(reference) - 1)

    def medians(distances: Floats, start: int) -> Floats:
        distances[cohort.groups[start : start + len(distances), None] == cohort.groups[reference]] = np.inf
        nearest = reference[np.argpartition(distances, count, axis=1)[:, :count]]
        return np.asarray(np.median(z[nearest], axis=1))

    return np.concatenate(
        list(pairwise_distances_chunked(z, z[reference], reduce_func=medians, working_memory=64))
    )
