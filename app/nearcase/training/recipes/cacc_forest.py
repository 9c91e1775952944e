"""A Gini forest on intervals cut by CACC (Pang, Hu and Yin 2020)."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from nearcase.domain.spec import Feature
from nearcase.estimators.cacc import CACC
from nearcase.estimators.forest import TREES, grow_forest
from nearcase.estimators.members.calibration import CalibratedEnsemble, calibrate, neighbour_memory
from nearcase.estimators.training_set import TrainingSet
from nearcase.evaluation.model_card import LearntParameters
from nearcase.kernels.arrays import Floats, Ints
from nearcase.kernels.ensemble import Ensemble
from nearcase.kernels.forest import LEAF_THRESHOLD, Forest
from nearcase.kernels.grnn import PointOwners
from nearcase.kernels.standardiser import VALUE
from nearcase.training.fitting.assembly import RecipeInput, RecipeOutput

TREES_IN_A_FOLD = 100
LEAST_ROWS_SHOWN = 10


def cacc_forest(prepared: RecipeInput) -> RecipeOutput:
    """The calibrated forest, and each number's intervals in words."""
    training, columns = prepared.training, prepared.columns
    numbers = np.flatnonzero(columns.level == VALUE)
    # The cuts have seen every outcome, so rows out of the bag are not held out. Each fold cuts afresh.
    link = training.held_out(
        lambda some, z: some.likelihood.link_of(_grow(some, numbers, TREES_IN_A_FOLD)[0].means(z))
    )
    stacked = calibrate(link, training)
    forest, cuts = _grow(training, numbers, TREES)
    ensemble = Ensemble(stacked.intercept, neighbour_memory(training), 0.0, forest, float(stacked.weights[0]))
    intervals = {}
    for column, at in zip(numbers.tolist(), columns.source[numbers], strict=True):
        feature = prepared.spec.features[at]
        counts = np.bincount(cuts[column].searchsorted(training.z[:, column]))
        in_units = cuts[column] * columns.spread[column] + columns.centre[column]
        intervals[feature.name] = tuple(_in_words(feature, in_units, counts))
    calibrated = CalibratedEnsemble(ensemble, stacked.held_out, PointOwners.of(training.groups))
    return RecipeOutput(calibrated, LearntParameters(intervals=intervals))


def _grow(training: TrainingSet, numbers: Ints, trees: int) -> tuple[Forest, dict[int, Floats]]:
    """A forest that was grown on intervals and reads the columns themselves, with each column's cuts."""
    intervals, cuts = training.z.copy(), {}
    if len(numbers):
        cacc = CACC().fit(training.z[:, numbers], training.likelihood.bands(training.targets))
        intervals[:, numbers] = cacc.transform(training.z[:, numbers])
        cuts = dict(zip(numbers.tolist(), cacc.cuts_, strict=True))
    forest = grow_forest(replace(training, z=intervals), trees).forest
    threshold = forest.threshold.copy()
    for column, its_cuts in cuts.items():
        splits = (forest.column == column) & (forest.threshold != LEAF_THRESHOLD)
        # The forest rounds values to float32, so a value at a cut stays below it only if the cut is too.
        threshold[splits] = its_cuts[forest.threshold[splits].astype(np.int64)].astype(np.float32)
    return replace(forest, threshold=threshold), cuts


def _in_words(feature: Feature, cuts: Floats, counts: Ints) -> Iterator[str]:
    """Each interval in words. One of very few rows would give them away, so it joins its neighbours."""
    below, shown = np.append(0, counts.cumsum()), [0]
    for edge in range(1, len(counts)):
        if min(below[edge] - below[shown[-1]], below[-1] - below[edge]) >= LEAST_ROWS_SHOWN:
            shown.append(edge)
    # Rounding undoes the error of going through z-scores and back.
    words = [f"{round(cut, 10) + 0:.6g}" for cut in cuts]
    for start, end in pairwise([*shown, len(counts)]):
        ends = [f"above {words[start - 1]}"] if start else []
        ends += [f"up to {words[end - 1]}"] if end < len(counts) else []
        span = f"{', '.join(ends)} {feature.unit or ''}".strip() if ends else "of any value"
        yield f"{feature.name} {span}" + (f" ({end - start} narrow intervals)" if end - start > 1 else "")
