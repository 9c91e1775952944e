"""Calibration: weights for the members' held-out links, and for a kernel memory that stands alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from nearcase.estimators.members.bandwidths import learn_bandwidths
from nearcase.estimators.training_set import TrainingSet
from nearcase.kernels.arrays import Floats
from nearcase.kernels.ensemble import Ensemble, LinkRange
from nearcase.kernels.grnn import Memory, PointOwners

# Priors, as standard deviations: that the weights keep their expected proportions, and that they sum to 1.
PROPORTIONS = 0.12
SUM_TO_ONE = 0.5
# A lone raw link may be squeezed or stretched by any amount. This prior is on the calibrated link's spread.
CALIBRATED_SPREAD = 3.0
# Keeps the intercept of a class that has no rows finite.
INTERCEPT_SPREAD = 10.0


@dataclass(frozen=True, eq=False)
class Stack:
    weights: Floats
    intercept: Floats
    held_out: Floats


def stack(links: Sequence[Floats], training: TrainingSet, expected: Floats) -> Stack:
    """Weights for members that are each roughly calibrated already."""
    count = len(links)
    precision = (np.eye(count) - 1 / count) / PROPORTIONS**2 + 1 / SUM_TO_ONE**2
    return _fit(links, training, expected, precision, np.ones(count))


def calibrate(link: Floats, training: TrainingSet) -> Stack:
    """Platt's scaling of one raw link, with a slope of at least 0."""
    spread = training.likelihood.spread_of(link) / training.likelihood.units(training.targets)[1]
    unit = np.array([spread if spread > 1e-9 else np.inf])
    return _fit([link], training, np.zeros(1), np.eye(1) / CALIBRATED_SPREAD**2, unit)


def _fit(
    links: Sequence[Floats], training: TrainingSet, prior: Floats, precision: Floats, units: Floats
) -> Stack:
    likelihood, targets = training.likelihood, training.targets
    centre, spread = likelihood.units(targets)
    members = np.stack(links, axis=-1)
    means = members.mean(axis=0)
    centred, standard = (members - means) / (spread * units), (targets - centre) / spread
    count, outputs = len(links), members.shape[1]

    def objective(parameters: Floats) -> tuple[float, Floats]:
        weights, intercept = parameters[:count], parameters[count:]
        loss, by_link = likelihood.loss_and_slope(centred @ weights + intercept, standard)
        pull, hold = precision @ (weights - prior), intercept / INTERCEPT_SPREAD**2
        gradient = np.concatenate([np.tensordot(by_link, centred) + pull, by_link.sum(axis=0) + hold])
        return loss + float(pull @ (weights - prior) + hold @ intercept) / 2, gradient

    bounds = [(0, None)] * count + [(None, None)] * outputs
    best = minimize(objective, np.concatenate([prior, np.zeros(outputs)]), jac=True, bounds=bounds).x
    weights = best[:count] / units
    intercept = centre + spread * best[count:] - means @ weights
    return Stack(weights, intercept, members @ weights + intercept)


@dataclass(frozen=True, eq=False)
class CalibratedEnsemble:
    ensemble: Ensemble
    # Each row's link, from members that never saw its patient.
    held_out: Floats
    owners: PointOwners


def calibrated_memory(
    training: TrainingSet, remember: Callable[[TrainingSet], tuple[Memory, PointOwners]]
) -> CalibratedEnsemble:
    """A kernel of fixed width, calibrated. That also undoes any weighting of the classes."""
    link = training.held_out(lambda some, z: training.likelihood.link_of(remember(some)[0].query(z)[0]))
    stacked = calibrate(link, training)
    memory, owners = remember(training)
    span = LinkRange(link.min(axis=0), link.max(axis=0))
    ensemble = Ensemble(stacked.intercept, memory, float(stacked.weights[0]), memory_span=span)
    return CalibratedEnsemble(ensemble, stacked.held_out, owners)


def neighbour_memory(training: TrainingSet) -> Memory:
    """A memory with no say in the score. It finds similar cases, and tells which cases are unfamiliar."""
    width = training.z.shape[1]
    return Memory.of(training.z, training.targets, np.full(width, 2 / np.sqrt(width)))


def calibrated_grnn(training: TrainingSet) -> CalibratedEnsemble:
    """A GRNN with learnt bandwidths, calibrated on its held-out links."""
    learnt = learnt_grnn(training)
    stacked = stack([learnt.held_out], training, np.ones(1))
    weight, ensemble = float(stacked.weights[0]), learnt.ensemble
    scaled = Ensemble(
        stacked.intercept + weight * ensemble.intercept, ensemble.memory, weight * ensemble.memory_weight
    )
    return CalibratedEnsemble(scaled, stacked.held_out, learnt.owners)


def learnt_grnn(training: TrainingSet) -> CalibratedEnsemble:
    """A GRNN with learnt bandwidths. They flatter the rows that they were tuned on, so folds learn anew."""

    def link_of(some: TrainingSet, z: Floats) -> Floats:
        ensemble = _with_learnt_bandwidths(some)
        return ensemble.link(some.likelihood, z, ensemble.memory.query(z)[0])

    held_out = training.held_out(link_of)
    return CalibratedEnsemble(_with_learnt_bandwidths(training), held_out, PointOwners.of(training.groups))


def _with_learnt_bandwidths(training: TrainingSet) -> Ensemble:
    bandwidths = learn_bandwidths(training)
    return Ensemble(
        bandwidths.offset, Memory.of(training.z, training.targets, bandwidths.scales), bandwidths.gain
    )
