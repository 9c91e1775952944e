"""Fitted members with their held-out links, and the stack that makes one model of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nearcase.estimators.bandwidths import learn_bandwidths
from nearcase.estimators.examples import Examples
from nearcase.estimators.stack import stack
from nearcase.kernels.arrays import Floats
from nearcase.kernels.ensemble import Ensemble
from nearcase.kernels.grnn import Memory
from nearcase.kernels.links import link_of


@dataclass(frozen=True, eq=False)
class Calibrated:
    ensemble: Ensemble
    # Each row's link, from members that never saw its patient.
    held_out: Floats
    stack_weights: Mapping[str, float] = field(default_factory=dict)


def calibrated_grnn(examples: Examples) -> Calibrated:
    bandwidths = learn_bandwidths(examples)
    stacked = stack([held_out_grnn(examples)], examples.targets)
    weight = float(stacked.weights[0])
    memory = Memory.of(examples.z, examples.targets, bandwidths.scales)
    ensemble = Ensemble(stacked.intercept + weight * bandwidths.offset, memory, weight * bandwidths.gain)
    return Calibrated(ensemble, stacked.held_out)


def held_out_grnn(examples: Examples) -> Floats:
    """Bandwidths flatter the rows that they were tuned on, even left out, so each fold learns its own."""
    link = np.empty_like(examples.targets)
    for kept, held in examples.folds():
        fold = examples.take(kept)
        bandwidths = learn_bandwidths(fold)
        means = Memory.of(fold.z, fold.targets, bandwidths.scales).recall(examples.z[held])[0]
        link[held] = bandwidths.gain * link_of(means) + bandwidths.offset
    return link
