"""A kernel memory, calibrated on rows that it had not seen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearcase.estimators.members.bandwidths import learn_bandwidths
from nearcase.estimators.members.stack import calibrate, stack
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats
from nearcase.kernels.ensemble import Ensemble, LinkRange
from nearcase.kernels.grnn import Memory, Owners
from nearcase.kernels.links import link_of


@dataclass(frozen=True, eq=False)
class Calibrated:
    ensemble: Ensemble
    # Each row's link, from members that never saw its patient.
    held_out: Floats
    owners: Owners


def calibrated_memory(
    training: TrainingSet, remember: Callable[[TrainingSet], tuple[Memory, Owners]]
) -> Calibrated:
    """For a kernel of fixed width. Calibration also undoes any weighting of the classes."""
    link = np.empty_like(training.targets)
    for kept, held in training.folds():
        link[held] = link_of(remember(training.take(kept))[0].recall(training.z[held])[0])
    stacked = calibrate(link, training.targets)
    memory, owners = remember(training)
    span = LinkRange(link.min(axis=0), link.max(axis=0))
    ensemble = Ensemble(stacked.intercept, memory, float(stacked.weights[0]), memory_span=span)
    return Calibrated(ensemble, stacked.held_out, owners)


def calibrated_grnn(training: TrainingSet) -> Calibrated:
    learnt = learnt_grnn(training)
    stacked = stack([learnt.held_out], training.targets, np.ones(1))
    weight, ensemble = float(stacked.weights[0]), learnt.ensemble
    scaled = Ensemble(
        stacked.intercept + weight * ensemble.intercept, ensemble.memory, weight * ensemble.memory_weight
    )
    return Calibrated(scaled, stacked.held_out, learnt.owners)


def learnt_grnn(training: TrainingSet) -> Calibrated:
    """Bandwidths flatter the rows that they were tuned on, even left out, so each fold learns its own."""
    link = np.empty_like(training.targets)
    for kept, held in training.folds():
        ensemble, z = _with_learnt_bandwidths(training.take(kept)), training.z[held]
        link[held] = ensemble.link(z, ensemble.memory.recall(z)[0])
    return Calibrated(_with_learnt_bandwidths(training), link, Owners.of(training.groups))


def _with_learnt_bandwidths(training: TrainingSet) -> Ensemble:
    bandwidths = learn_bandwidths(training)
    return Ensemble(
        bandwidths.offset, Memory.of(training.z, training.targets, bandwidths.scales), bandwidths.gain
    )
