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


@dataclass(frozen=True, eq=False)
class Calibrated:
    ensemble: Ensemble
    # Each row's link, from members that never saw its patient.
    held_out: Floats
    owners: Owners


def calibrated_memory(
    training: TrainingSet, remember: Callable[[TrainingSet], tuple[Memory, Owners]]
) -> Calibrated:
    """A kernel of fixed width, calibrated. That also undoes any weighting of the classes."""
    link = training.held_out(lambda some, z: training.likelihood.link_of(remember(some)[0].recall(z)[0]))
    stacked = calibrate(link, training)
    memory, owners = remember(training)
    span = LinkRange(link.min(axis=0), link.max(axis=0))
    ensemble = Ensemble(stacked.intercept, memory, float(stacked.weights[0]), memory_span=span)
    return Calibrated(ensemble, stacked.held_out, owners)


def calibrated_grnn(training: TrainingSet) -> Calibrated:
    learnt = learnt_grnn(training)
    stacked = stack([learnt.held_out], training, np.ones(1))
    weight, ensemble = float(stacked.weights[0]), learnt.ensemble
    scaled = Ensemble(
        stacked.intercept + weight * ensemble.intercept, ensemble.memory, weight * ensemble.memory_weight
    )
    return Calibrated(scaled, stacked.held_out, learnt.owners)


def learnt_grnn(training: TrainingSet) -> Calibrated:
    """A GRNN with learnt bandwidths. They flatter the rows that they were tuned on, so folds learn anew."""

    def link_of(some: TrainingSet, z: Floats) -> Floats:
        ensemble = _with_learnt_bandwidths(some)
        return ensemble.link(some.likelihood, z, ensemble.memory.recall(z)[0])

    held_out = training.held_out(link_of)
    return Calibrated(_with_learnt_bandwidths(training), held_out, Owners.of(training.groups))


def _with_learnt_bandwidths(training: TrainingSet) -> Ensemble:
    bandwidths = learn_bandwidths(training)
    return Ensemble(
        bandwidths.offset, Memory.of(training.z, training.targets, bandwidths.scales), bandwidths.gain
    )
